/* Which one setting would suit the whole of a job that has been tuned as it ran. */
#pragma once

#include "optimize/live_phase.h"
#include "optimize/tuner_pairs.h"

/* What the objective depends on besides the seen work and its energy. */
typedef struct {
    SearchObjective objective;
    double max_slowdown_pct;
    double idle_w, rent_w;
} LiveTerms;

/* The time and energy of some work, and how they would grow at a setting. */
typedef struct {
    double time_s, work_s, energy_j; /* as in LiveQuantity, at the baseline */
    double pace;                     /* as live_account_pace gives it */
} LiveLoad;

/* The objective as a ratio to the baseline's, if the load's work and energy become these. */
double live_objective(const LiveTerms *terms, const LiveLoad *load, double work_s, double energy_j);

/* The best of the choices that are `allowed`, from at least TUNER_LEAST_PAIRS comparisons. */
TunerResult live_verdict(const LiveTerms *terms, const LivePhases *phases,
                         const LiveAccount *account, const bool *allowed, unsigned pairs);
