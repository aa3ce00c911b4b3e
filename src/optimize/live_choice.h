/* Which setting the live tuner's account can afford, and for how long. */
#pragma once

#include "optimize/live_state.h"

typedef struct {
    double balance_s; /* what the limit has earned, less what has been lost with a margin */
    double work_s;
    double pause_price;
} LiveStanding;

LiveStanding live_standing(const Live *live);

/* Of the job, or unknown. */
double live_left_s(const Live *live);

/* At the baseline: tells the phase that a cap above its power does nothing, without a trial. */
void live_note_peak(Live *live);

/* How well the job's loss can be known at best, as a share of its time. */
double live_least_doubt(const Live *live);

/* From leaving the baseline to the first window at a setting. */
double live_shortest_spell_s(const Live *live);

/* After this the baseline is due. */
double live_longest_spell_s(const Live *live);

/* The slowdown that a spell may have now. */
double live_allowance(const Live *live, const LiveStanding *standing);

/* The depth up to which a setting is near enough to those that have been measured. */
double live_deepest_trial(const Live *live, const LivePhase *phase);

/* A setting that seemed bad may have had bad luck, so it is worth another trial before none. */
unsigned live_choose(const Live *live, const LiveStanding *standing);

/* Whether the present choice gains even with bad luck. */
bool live_is_gaining(const Live *live);

/* The best choice, if it is worth ending the spell for; and otherwise the present one. */
unsigned live_reconsider(const Live *live, const LiveStanding *standing);
