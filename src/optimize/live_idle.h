/* A GPU that a job holds idle may keep its clock up, and draw tens of watts for nothing. */
#pragma once

#include "optimize/live.h"

/* Zero-initialise it. */
typedef struct {
    double since_s;        /* when the GPUs were last at work */
    double from_s, from_j; /* the start of the measure of their power at the baseline, or 0 */
    double baseline_w;     /* once that is over */
    double last_s, last_j;
    double waking_depth; /* of the low clock, until the setting after it has acted */
    double low_s;        /* when that was last still in force */
    unsigned choice;     /* for the rest of this time */
    bool is_lowered, has_lowered, is_useless;
} LiveIdle;

/* Whether the clock is low for an idle, or still so after one. This then keeps the account. */
bool live_idle_is_low(const LiveIdle *idle);

/* What the account keeps back for the next time, once there has been one. */
double live_idle_reserve_s(const LiveIdle *idle);

/* After each sample: whether the GPUs have been idle for so long that this decides the setting. */
bool live_idle_sample(Live *live, const LiveSample *sample, unsigned *choice);
