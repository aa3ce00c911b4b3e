/* What a tuner chooses among, and what it chooses for. */
#pragma once

#include "base/units.h"

/* In place of a setting: the machine with nothing changed. */
#define SEARCH_BASELINE 0.0

typedef enum { SEARCH_CLOCK, SEARCH_POWER_CAP } SearchKnob;
typedef enum { SEARCH_ENERGY, SEARCH_EDP } SearchObjective;

typedef struct {
    SearchKnob knob;
    const double *settings; /* ascending, in MHz or W; there may be none */
    size_t count;
    /* The clock under load, or the cap; if unknown, the highest setting. Only lower settings are
     * tried, since the others are the baseline by another name. */
    double baseline;
    double max_slowdown_pct; /* NAN for no limit */
    SearchObjective objective;
} SearchGoal;

/* The objective is power times this power of time. */
static inline double search_time_exponent(SearchObjective objective)
{
    return objective == SEARCH_EDP ? 2 : 1;
}
