/* How fast a counter grows. */
#pragma once

#include "base/units.h"

typedef struct {
    double count, at_s;
    double per_s;
} Rate;

#define RATE_UNKNOWN ((Rate){NAN, NAN, NAN})

/* The mean since the last count that was taken. One that comes within `least_s` of that is not
 * taken, and the rate stays. It is unknown at first, and after a count is missing or goes back. */
static inline double rate_update(Rate *rate, double count, double at_s, double least_s)
{
    if (!(count >= rate->count))
        *rate = (Rate){count, at_s, NAN};
    else if (at_s - rate->at_s >= least_s)
        *rate = (Rate){count, at_s, (count - rate->count) / (at_s - rate->at_s)};
    return rate->per_s;
}
