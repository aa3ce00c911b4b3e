/* The pages of a server that is being tuned, and the bounds on its latency. */
#pragma once

#include "job/server_watch.h"
#include "optimize/live.h"
#include "store/record.h"

/* Whether a limit's name is that of a quantile, such as "ttft_p95". */
bool tune_server_has_quantile(const char *name);

typedef struct TuneServer TuneServer;

/* Both are borrowed. The limits are of TuneLimit. */
TuneServer *tune_server_new(ServerWatch *watch, const GArray *limits);
void tune_server_free(TuneServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TuneServer, tune_server_free)

/* Gives the pages that have come to `live`, unless that is NULL. */
void tune_server_take(TuneServer *server, Live *live);

/* Whether any page has counted work. */
bool tune_server_has_work(const TuneServer *server);

/* Fills in what the pages say to the tuner. */
void tune_server_describe(const TuneServer *server, LiveSample *sample);

/* Of the `place`th limit: its quantile lately, or unknown. */
double tune_server_quantile_s(const TuneServer *server, guint place);

/* Why there is no result; NULL if that is because a latency was always over its bound. */
char *tune_server_explain(const TuneServer *server, bool has_tuned);
