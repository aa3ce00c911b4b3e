/* What a locked GPU's sensors show of its history. All refresh together.
 * One that the GPU lacks gives NAN. */
#pragma once

#include "model/gpu.h"

typedef enum { OF_GPU, OF_MODULE } Coverage;

double sensor_instant_w(const SimGpu *gpu, Coverage coverage);
double sensor_mean_w(const SimGpu *gpu, Coverage coverage);

/* The oldest power reading: the mean, or on old chips the instant value. */
double sensor_usage_w(const SimGpu *gpu);

double sensor_counter_j(const SimGpu *gpu);
double sensor_busy_pct(const SimGpu *gpu);
double sensor_memory_busy_pct(const SimGpu *gpu);
double sensor_clock_mhz(const SimGpu *gpu);
double sensor_temperature_c(const SimGpu *gpu);

/* Follows a change to the counter's settings. */
void sensor_update_counter(SimGpu *gpu);
