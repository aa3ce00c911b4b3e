/* Finds the GPUs that are slower, hotter or more throttled under load than their siblings: the GPUs
 * of the same host and model that were busy at the same time. */
#pragma once

#include "logs/log_sample.h"

typedef enum { OUTLIER_SLOWER, OUTLIER_HOTTER, OUTLIER_THROTTLED, OUTLIER_KIND_COUNT } OutlierKind;

typedef struct {
    double count, sum, squares;
} Moments;

/* A GPU's samples under load. Zero-initialise it. */
typedef struct {
    const LogGpu *gpu;
    double first_s, last_s;
    Moments util_pct, power_w;
    Moments measure[OUTLIER_KIND_COUNT]; /* in MHz, degrees C and % of the samples */
} BusySamples;

/* `throttled` is 1, 0 or NAN. A sample without load is passed over. */
void busy_samples_add(BusySamples *busy, const LogSample *sample, double throttled);

typedef struct {
    const LogGpu *gpu;
    OutlierKind kind;
    double value, siblings_value; /* its mean, and the median of theirs */
    guint siblings;
} Outlier;

/* From the BusySamples of every GPU, an array of Outlier in the same order. */
GArray *outliers_find(const GPtrArray *all);
