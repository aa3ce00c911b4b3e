/* Notices GPU work that the job's progress does not measure, such as a silent worker's. The traffic
 * to a GPU's memory follows the speed of its work, so a setting should lower it no more than it
 * slows the progress. */
#pragma once

#include "optimize/live_noise.h"

/* A lower memory utilisation says too little. */
#define LIVE_LEAST_ACTIVITY 0.04

/* Zero-initialise it. */
typedef struct {
    struct {
        double evidence;      /* a cumulative sum of deviations, which rests at 0 */
        double excess, depth; /* of the comparisons since it left 0, added up */
        double priced_s;      /* of the account, at that time */
    } gpus[LIVE_MOST_GPUS];
} LiveUnseen;

/* What a comparison shows of one GPU's memory utilisation. */
typedef struct {
    double least;         /* of its two values */
    double excess, doubt; /* by how much more its logarithm fell than that of the speed */
} LiveTraffic;

/* As below, given the `traffic` of LIVE_MOST_GPUS. */
bool live_unseen_weigh(LiveUnseen *unseen, LiveAccount *account, const LiveTraffic *traffic,
                       double depth);

/* Takes one comparison. True if that settles it; the account is then charged what it has missed. */
bool live_unseen_add(LiveUnseen *unseen, LiveAccount *account, const LiveMeasure *at_setting,
                     const LiveMeasure *baseline, const LivePair *pair);
