/* A model of how a job's time and energy depend on a setting. */
#pragma once

#include "optimize/search.h"

/* What is expected of a job before it is measured: the mean and covariance of many curves that
 * physics allows, each free to stray smoothly from its formula. */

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
    double exponent;    /* of time in the cost */
} SearchPrior;

/* `fractions` are the points' settings over the baseline one. */
SearchPrior search_prior_make(const SearchGoal *goal, const double *fractions, size_t count);
void search_prior_clear(SearchPrior *prior);

/* What the measurements say of the curve, supposing that runs scatter by so much and that the
 * curve is so rough: a Gaussian over the prior's unknowns, updated exactly. */

typedef struct {
    const SearchPrior *prior;
    size_t baseline;   /* the last point */
    double exponent;   /* of time in the cost */
    double noise;      /* the relative scatter of a run's time, and of its power */
    double roughness;  /* how far a setting's true time lies off the smooth curve */
    double log_weight; /* how well these two explain the measurements */
    double *mean, *variance;
    GArray *learnt; /* a row per observation: how far it moved each unknown, per deviation */
} SearchBelief;

/* A logarithm, and the deviation that it has besides the noise. */
typedef struct {
    double value, doubt;
} SearchObservation;

/* How each unknown would move per deviation of one more run's time, and then of its power. */
typedef struct {
    double *by_time, *by_power;
} SearchLesson;

SearchBelief search_belief_make(const SearchPrior *prior, double noise, double roughness);
void search_belief_clear(SearchBelief *belief);

void search_belief_observe(SearchBelief *belief, size_t point, SearchObservation time,
                           SearchObservation power);

/* Fills the lesson's two arrays, each of the prior's size, for a run at `point`. */
void search_belief_foresee(const SearchBelief *belief, size_t point, SearchLesson lesson);
