/* Whether a job is paced from outside, as a server under a fixed load is. A slower GPU adds as much
 * to a batch job's time as to its own busy time, however long it idles besides. A paced job takes
 * the delay out of the idle time instead, and its requests wait longer. */
#pragma once

#include "base/units.h"

typedef struct {
    double depth; /* as in BoundSample */
    double time_s, busy_s;
    double busy_error_s; /* what the utilisation does not resolve */
} PacingRun;

/* True if the busy time clearly rises with depth by more than twice as much as the job's time.
 * `runs` is of PacingRun, and its first is at the baseline. A slow enough GPU sets the pace of any
 * job, so the settings that are within `max_slowdown_pct` are also judged on their own. */
bool pacing_is_external(const GArray *runs, double max_slowdown_pct);
