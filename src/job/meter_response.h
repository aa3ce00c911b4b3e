/* How quickly a meter of power follows a rise in the power of the GPUs that it covers. A meter may
 * average over minutes and not say so. */
#pragma once

#include "sample/sampler.h"

typedef struct {
    double meter_before_w, gpus_before_w;
    double rise_w;      /* the most by which the GPUs' power has risen */
    double shortfall_j; /* the most by which the meter has trailed that rise */
} MeterResponse;

/* `meter` is its place in the snapshots, of which `first` is from before the job. */
void meter_response_init(MeterResponse *response, const Snapshot *first, guint meter);
void meter_response_add(MeterResponse *response, const Snapshot *snapshot, guint meter);

/* The time over which the meter seems to average, beyond what it admits to. Unknown if the load has
 * not risen, and for a meter with a counter. */
double meter_response_window_s(const MeterResponse *response, const Meter *meter);
