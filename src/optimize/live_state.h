/* What the parts of the live tuner share. */
#pragma once

#include "optimize/live_estimate.h"
#include "optimize/live_idle.h"
#include "optimize/live_server.h"
#include "optimize/live_unseen.h"
#include "optimize/live_verdict.h"

enum { LIVE_EDGE_WINDOWS = 3, LIVE_MOST_REJECTIONS = 6, LIVE_FIRST_RESULT_WINDOWS = 8 };

/* Windows in a row at one setting, in which the job stayed the same. */
typedef struct {
    unsigned choice, series;
    unsigned count;
    LiveMeasure head, latest[LIVE_EDGE_WINDOWS];
    LiveSpan span;
    LivePhase *phase;   /* NULL while it is not known */
    LiveMeasure before; /* the baseline just before it; no units if there was none */
} LiveSegment;

struct Live {
    LiveTerms terms;
    LiveSpec spec;
    LiveCutter cutter;
    LiveAccount account;
    LivePhases phases;
    LiveNoise noise;
    LiveEstimate estimate;
    LiveIdle idle;
    LiveServer *server; /* or NULL */
    LiveUnseen unseen;
    double blind_until_s; /* 0 if it has never been */
    unsigned blind_series;
    bool *allowed; /* for each choice */

    LiveSegment segment;
    LiveWindow suspect; /* one that did not fit, until the next tells why; no units if none */
    unsigned choice;    /* which may be the baseline while the segment still awaits its pair */
    bool tunes_clock, is_silent, has_looked_again, was_over_bound;
    LivePhase *last_phase;
    double last_lag[LIVE_MOST_SERIES];
    double inherited_s[LIVE_MOST_SERIES];
    double reserve;
    double peak_w; /* of any one GPU, since the baseline was last set */
    double reach;  /* the greatest depth, after spells that taught nothing */
    unsigned pairs_before_spell;

    double now_s, began_s;
    double spell_s, chosen_s; /* when the baseline was last left, and when `choice` was made */
    double ordered_depth, acting_depth;
    unsigned last_tried;
    double time_per_work, speed, held;
    ProgressReport last_report;
    unsigned windows, pairs, rejections, impossible;
};

static inline bool live_is_baseline(const Live *live, unsigned choice)
{
    return choice == live->phases.baseline;
}

static inline double live_depth(const Live *live, unsigned choice)
{
    return live->phases.depths[choice];
}
