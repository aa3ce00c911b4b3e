/* Recorded curves. The folder holds INDEX.tsv, whose columns begin source, gpu, workload, knob,
 * settings, group, and for each source SOURCE.csv with the columns source, gpu, workload, knob,
 * setting, time_s, energy_j. */
#pragma once

#include "tune_curve.h"

typedef struct {
    char group[16];
    Curve curve; /* the median of each setting's repeats */
} Recording;

/* An array of Recording, in the order of the index. */
GArray *corpus_load(const char *folder, GError **error);

/* Sorts the array of doubles, which is not empty, and interpolates in it. */
double quantile(GArray *values, double share);
