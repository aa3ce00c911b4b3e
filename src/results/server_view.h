/* What the tokens and requests of an inference server cost. */
#pragma once

#include "render/table.h"
#include "results/run_view.h"

/* These show nothing, and give null, for runs without --scrape. */
void server_view_print(const Series *series, const RunContext *context, FILE *out);
json_t *server_view_json(const Series *series, const RunContext *context);
