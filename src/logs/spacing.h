/* What tells the usual step between a GPU's samples from a gap. No spacing is assumed. */
#pragma once

#include "base/units.h"

/* The usual step, from some steps in a row and the step expected, which may be NAN. Sorts `steps`,
 * which needs room for one more. */
double spacing_estimate(double *steps_s, size_t count, double expected_s);

/* Whether a step may be integrated over. It may span a few missed ticks or a stall, but on a wall
 * clock never a daylight-saving jump, which a long interval would otherwise hide. */
static inline bool spacing_allows(double usual_s, double step_s, bool is_unix)
{
    const double least_jump_s = 1700;
    return step_s <= 4 * usual_s + 1.5 && (is_unix || fabs(step_s - usual_s) < least_jump_s);
}

/* The usual step after one more that was allowed. */
static inline double spacing_follow(double usual_s, double step_s)
{
    return usual_s + (step_s - usual_s) / 16;
}
