/* What is expected of a job before it is measured: the mean and covariance of many curves that
 * physics allows, each free to stray smoothly from its formula. */
#pragma once

#include "optimize/search_goal.h"

/* The unknowns, all logarithms: the baseline's time and power, and then each point's slowdown
 * and cost (the objective) as ratios to the baseline's. */
enum { SEARCH_BASE_TIME, SEARCH_BASE_POWER };

static inline size_t search_slowdown_of(size_t point)
{
    return 2 + 2 * point;
}

static inline size_t search_cost_of(size_t point)
{
    return 3 + 2 * point;
}

typedef struct {
    size_t size; /* the number of unknowns */
    double *mean;
    double *covariance; /* size by size */
} SearchPrior;

/* `fractions` are the points' settings over the baseline one. */
SearchPrior search_prior_make(SearchKnob knob, SearchObjective objective, const double *fractions,
                              size_t count);
void search_prior_clear(SearchPrior *prior);
