/* What the measurements say of the curve, supposing that runs scatter by so much and that the
 * curve is so rough: a Gaussian over the prior's unknowns, updated exactly. */
#pragma once

#include "optimize/search_prior.h"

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

SearchBelief search_belief_make(const SearchPrior *prior, SearchObjective objective, double noise,
                                double roughness);
void search_belief_clear(SearchBelief *belief);

void search_belief_observe(SearchBelief *belief, size_t point, SearchObservation time,
                           SearchObservation power);

/* Fills the lesson's two arrays, each of the prior's size, for a run at `point`. */
void search_belief_foresee(const SearchBelief *belief, size_t point, SearchLesson lesson);
