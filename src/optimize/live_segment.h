/* Prices the live tuner's open segment by the baseline on either side, and learns from it. */
#pragma once

#include "optimize/live_state.h"

LiveMeasure live_segment_tail(const LiveSegment *segment);

LiveSight live_sight(const Live *live, const LiveMeasure *measure, unsigned series,
                     unsigned choice);

LivePair live_segment_pair(const Live *live, const LiveMeasure *at_setting,
                           const LiveMeasure *baseline);

/* Without a phase, work is charged at its worst, and its power is taken to fall as it last did. */
LivePrice live_forecast_price(const Live *live, const LivePhase *phase, unsigned choice);

/* Enters the segment in the account, and begins the next. `exit` may be NULL. */
void live_segment_close(Live *live, const LivePair *exit, unsigned choice, LivePhase *phase);

void live_segment_extend(Live *live, const LiveWindow *window);

/* A phase's level follows the job as it drifts. */
void live_follow_phase(Live *live, const LiveWindow *window);

bool live_segment_fits(const Live *live, const LiveWindow *window);

/* A window that does not fit is scatter, unless it is far off and the job was in a known phase. */
void live_note_misfit(Live *live, const LiveWindow *window);

bool live_is_surprise(const Live *live, const LivePair *pair);

bool live_is_possible(const Live *live, const LivePair *pair, unsigned series);

/* Teaches the segment's phase, which the pair may show to be another or a new one. */
void live_learn(Live *live, const LivePair *pair, const LiveMeasure *at_setting,
                const LiveMeasure *baseline);

/* A GPU has work that cannot be seen, so the baseline is to hold for a long time. */
void live_go_blind(Live *live);
