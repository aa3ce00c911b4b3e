/* Tuning a job while it runs. The caller reports energy and progress as they come, on one
 * monotonic clock and from one thread at a time, and at once applies the setting that each call
 * returns. Calls take microseconds, or milliseconds where a window ends. */
#pragma once

#include "optimize/tuner_pairs.h"

#define LIVE_DEFAULT_WINDOW_S 0.5

typedef struct Live Live;

typedef struct {
    double least_window_s; /* NAN for the default; windows grow by themselves where they must */
    double lag_s;          /* by how much the energy trails the truth, on average */
} LiveTiming;

typedef enum {
    LIVE_STARTING, /* at the baseline until progress is steady, also after the job has changed */
    LIVE_SEARCHING,
    LIVE_CONFIRMING,
    LIVE_HOLDING, /* at the winner, or at the baseline; a later round may follow */
} LivePhase;

typedef struct {
    double setting; /* or SEARCH_BASELINE */
    LivePhase phase;
} LiveOrder;

/* The job starts at `now_s`, at the baseline. The goal is copied. */
Live *live_new(const SearchGoal *goal, LiveTiming timing, double now_s);
void live_free(Live *live);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Live, live_free)

/* Every 20 to 100 ms: the energy so far, from any origin and with any base power, or unknown. */
LiveOrder live_energy(Live *live, double now_s, double energy_j);

/* The job's count of its work. It may repeat, jump, or fall at a new epoch. */
LiveOrder live_progress(Live *live, double now_s, double count);

/* The setting last ordered has yet to act. No window begins until these calls have stopped. */
void live_await(Live *live, double now_s);

/* Every setting above `limit` has turned out to act as that does. */
LiveOrder live_limit(Live *live, double limit);

/* The setting last ordered could not be applied, or did not hold. It is not ordered again. */
LiveOrder live_reject(Live *live, double now_s);

typedef struct {
    /* That of the last round to be judged. TUNER_FAILED if its winner was rejected since;
     * TUNER_UNFINISHED if there was none. */
    TunerResult tuned;
    LivePhase phase;
    unsigned windows, rounds; /* how many were measured, and judged */
    /* The whole job, trials included, against the baseline throughout. The intervals carry the
     * doubt of the pairs alone, and are unknown if there were none. */
    Estimate job_saved_j, job_saved_pct, job_slowdown_pct;
} LiveResult;

/* As of the last call, in whatever phase. */
LiveResult live_result(const Live *live);
