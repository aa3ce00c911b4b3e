/* What a locked GPU's sensors show of its history. All refresh together, every 100 ms.
 * One that the GPU lacks gives NAN. */
#pragma once

#include "model/gpu.h"

double sensor_instant_w(const SimGpu *gpu);
double sensor_mean_w(const SimGpu *gpu);

/* The oldest power reading: the mean, or on old chips the instant value. */
double sensor_usage_w(const SimGpu *gpu);

double sensor_counter_j(const SimGpu *gpu);
double sensor_busy_pct(const SimGpu *gpu);
double sensor_temperature_c(const SimGpu *gpu);

/* Follows a change to the counter's settings. */
void sensor_update_counter(SimGpu *gpu);
