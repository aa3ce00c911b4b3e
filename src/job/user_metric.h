/* Figures that a job prints, such as its throughput, picked out by regular expressions. */
#pragma once

#include "base/units.h"

typedef struct {
    char *name;
    GRegex *pattern;
    double value;   /* from the last line that matched */
    char *rejected; /* what the last match held, if that was no number */
} UserMetric;

typedef struct {
    GPtrArray *all; /* of Figure */
    GMutex lock;
} UserMetrics;

/* Each of `specs`, which may be NULL, is NAME=REGEX. The figure is what the first group matched,
 * or the whole match if there is no group. */
UserMetrics *user_metrics_new(char **specs, GError **error);
void user_metrics_free(UserMetrics *metrics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UserMetrics, user_metrics_free)

void user_metrics_forget(UserMetrics *metrics);

/* A TapListener whose data is the Figures. */
void user_metrics_read_line(const char *line, void *data);

/* The number that a match holds, by the rule above; else unknown. */
double user_metric_of_match(const GMatchInfo *match);
