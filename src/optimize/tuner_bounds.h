/* What limits a tuner of repeated runs besides the job's time: the user's bounds on metrics, and
 * the GPU's busy time if the job is paced from outside. Together they set a floor on the setting.
 */
#pragma once

#include "optimize/tuner_pairs.h"

typedef struct TunerBounds TunerBounds;

/* What a run showed besides its time and energy. */
typedef struct {
    double busy_share;     /* of its time, on its busiest GPU; unknown if that is not to count */
    const double *metrics; /* a known value for each bound, in the order in which they were added */
    double span_s;         /* over which the share was measured */
} TunerReadings;

TunerBounds *tuner_bounds_new(const SearchGoal *goal);
void tuner_bounds_free(TunerBounds *bounds);

void tuner_bounds_add_metric(TunerBounds *bounds, double max);

/* The first run is at the baseline. */
void tuner_bounds_add_run(TunerBounds *bounds, double setting, double time_s,
                          TunerReadings readings);

/* Whether there is a metric, or the job seems paced; and the second alone. */
bool tuner_bounds_apply(const TunerBounds *bounds);
bool tuner_bounds_is_paced(const TunerBounds *bounds);

/* The lowest setting to recommend, and the lowest to measure. They are 0 while none is known. */
typedef struct {
    double safe, hopeful;
} TunerFloor;

TunerFloor tuner_bounds_floor(const TunerBounds *bounds);

unsigned tuner_bounds_runs_at(const TunerBounds *bounds, double setting);

/* These two and the next look at the last `last` runs, and of them at those at `setting`. */

/* The mean of a metric, and whether the mean of any metric is over its bound. */
Estimate tuner_bounds_metric(const TunerBounds *bounds, size_t metric, double setting,
                             unsigned last);
bool tuner_bounds_mean_is_over(const TunerBounds *bounds, double setting, unsigned last);

/* Whether any metric was over its bound in any of them. */
bool tuner_bounds_any_is_over(const TunerBounds *bounds, double setting, unsigned last);

/* The pairs, which were the last runs, with busy time in place of time. */
TunerPairs tuner_bounds_busy_pairs(const TunerBounds *bounds, const TunerPairs *pairs);
