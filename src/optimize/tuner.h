/* Tuning by repeated runs: a short search, then confirmation runs of its winner and the baseline.
 *
 *     Tuner *tuner = tuner_new(&goal, max_runs, warm_up);
 *     for (TunerStep step; tuner_next(tuner, &step);)
 *         measure step.setting, then tuner_record() or tuner_fail();
 *     TunerResult result = tuner_result(tuner);
 */
#pragma once

#include "optimize/tuner_bounds.h"

enum {
    TUNER_DEFAULT_RUNS = 15,
    TUNER_LEAST_RUNS = 9, /* the warm-up, the baseline, one setting and three pairs */
    TUNER_MOST_SEARCH_RUNS = 8,
};

typedef struct Tuner Tuner;

typedef enum { TUNER_SEARCH, TUNER_CONFIRM } TunerRole;

typedef struct {
    double setting; /* or SEARCH_BASELINE */
    TunerRole role;
    unsigned pair, pairs; /* this pair, from 1, and how many there will be; 0 in the search */
} TunerStep;

/* `max_runs` is at least TUNER_LEAST_RUNS. It counts failed runs, and the caller's one warm-up of
 * the baseline, whose figures may be unknown. The goal is copied. */
Tuner *tuner_new(const SearchGoal *goal, unsigned max_runs, TunerRun warm_up);
void tuner_free(Tuner *tuner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tuner, tuner_free)

/* Before the first step: a metric that no recommended setting may take above `max`. */
void tuner_add_metric(Tuner *tuner, double max);

/* False when it is over. The step stays the same until one of the next two answers it. */
bool tuner_next(const Tuner *tuner, TunerStep *step);

/* Before tuner_record: how finely the run was measured, as shares of its time and energy. */
void tuner_note_resolution(Tuner *tuner, TunerRun shares);

/* Before tuner_record: every setting above `limit` has turned out to act as that does. */
void tuner_note_limit(Tuner *tuner, double limit);

/* tuner_record for a tuner that has metrics, or that is to watch for a job paced from outside. */
void tuner_record_with(Tuner *tuner, TunerRun run, TunerReadings readings);

/* A time or energy that is not a positive number counts as a failure. */
void tuner_record(Tuner *tuner, TunerRun run);

/* The run failed, or its setting did not hold. That setting is dropped; if it was the winner, the
 * pairs begin again with the next best while three still fit. A failed baseline ends the tuning. */
void tuner_fail(Tuner *tuner);

/* TUNER_UNFINISHED while there is a next step. */
TunerResult tuner_result(const Tuner *tuner);

/* Whether the limit on the slowdown, and the result's slowdown, are of the GPU's busy time. */
bool tuner_limits_busy_time(const Tuner *tuner);

/* The lowest setting that the metrics and the busy time allow; 0 if they have ruled out none. */
double tuner_lowest_setting(const Tuner *tuner);

/* A metric at the baseline or at the result's candidate, from the pairs if the result is. */
Estimate tuner_metric_at(const Tuner *tuner, size_t metric, double setting);

/* The time and energy of the baseline: from the pairs if the result is, else from the warm-up. */
TunerRun tuner_baseline(const Tuner *tuner);
