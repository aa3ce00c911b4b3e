/* How much a running job's windows scatter, and so what can be concluded from them. */
#pragma once

#include "optimize/live_phase.h"

/* Each variance is that of the logarithm over one second. Zero-initialise it. */
typedef struct {
    double work, power, time;
    double count;
    double work_told; /* as live_noise_growth last saw it */
} LiveNoise;

/* Before there are two windows to compare. `scatter` is as in LiveWindow. */
void live_noise_guess(LiveNoise *noise, double scatter);

/* Two measures in a row at one setting. One that is far off counts as less far. */
void live_noise_add(LiveNoise *noise, const LiveMeasure *first, const LiveMeasure *second);

/* While it is still being learnt: by what factor the scatter of the work has grown since this last
 * gave more than 1. */
double live_noise_growth(LiveNoise *noise);

LiveLevel live_level(const LiveNoise *noise, const LiveMeasure *measure);

/* A measure at a setting beside one at the baseline. */
typedef struct {
    LiveLevel
        ratio; /* as it would be with the setting's full depth, for the worst of the workers */
    LivePrice price;
    LiveFigure time_s; /* how much more time a unit took */
    double work_s;     /* and how much more limited work */
    bool has_others;   /* workers, whose scatter may be greater than the doubts say */
} LivePair;

/* `lag_s` is each worker's loss so far beyond the others', which shows the worst. */
LivePair live_pair(const LiveNoise *noise, const LiveMeasure *at_setting,
                   const LiveMeasure *at_baseline, double depth, const double *lag_s);
