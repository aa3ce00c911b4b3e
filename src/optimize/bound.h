/* How far a setting can be lowered before a quantity that rises with it, such as a latency, passes
 * a bound. Nothing is assumed of its curve but that it does not fall. */
#pragma once

#include "base/units.h"

/* A depth is the baseline setting over the setting, less 1. So the baseline's is 0. */
typedef struct {
    double depth, value;
} BoundSample;

/* Both are infinite until a sample has come near the bound. */
typedef struct {
    double safe;    /* the greatest depth to recommend */
    double hopeful; /* the greatest that is worth measuring; no less than `safe` */
} BoundReach;

/* `samples`, of BoundSample, has one at the baseline. The reach stays `deviations` times their
 * scatter under `max`. */
BoundReach bound_reach(const GArray *samples, double max, double deviations);
