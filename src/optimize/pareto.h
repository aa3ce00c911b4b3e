/* Choosing among settings by what they cost. One with an unknown cost is never chosen. */
#pragma once

#include "base/units.h"

typedef struct {
    double time_s, energy_j;
} Cost;

/* Marks the Pareto front: the costs that no other beats in one respect without losing in the
 * other. Equal costs share their place. */
void pareto_find(const Cost *costs, size_t count, bool *on_front);

/* The index of the least energy among the costs that take at most `max_slowdown_pct`, which may be
 * INFINITY, longer than `reference_s`; -1 if there is none. A tie goes to the faster, then to the
 * earlier. */
gssize pareto_best(const Cost *costs, size_t count, double reference_s, double max_slowdown_pct);
