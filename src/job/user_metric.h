/* Numbers that a job prints, such as its throughput, picked out by regular expressions. */
#pragma once

#include "base/units.h"
#include "process/lines.h"

typedef struct {
    char *name;
    GRegex *pattern;
    double value;   /* from the last line that matched */
    char *rejected; /* what the last match held, if that was no number */
    bool overrun;   /* output since the last match came too fast to be searched */
} UserMetric;

typedef struct {
    GPtrArray *all; /* of UserMetric */
    GMutex lock;
} UserMetrics;

/* Each of `specs`, which may be NULL, is NAME=REGEX. The value is what the first group matched,
 * or the whole match if there is no group. */
UserMetrics *user_metrics_new(char **specs, GError **error);
void user_metrics_free(UserMetrics *metrics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UserMetrics, user_metrics_free)

void user_metrics_forget(UserMetrics *metrics);

/* These may be called from any thread. */
void user_metrics_read(UserMetrics *metrics, const Lines *lines);
double user_metrics_value(UserMetrics *metrics, guint index);

/* The number that a match holds, by the rule above; else unknown. */
double user_metric_of_match(const GMatchInfo *match);
