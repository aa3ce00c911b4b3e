/* Follows a GPU, or the host's meters, on a thread of its own. Unlike the sampler it judges
 * nothing, and keeps every reading. */
#pragma once

#include "device/gpus.h"
#include "device/meter.h"

typedef enum {
    SENSOR_COUNTER, /* in joules; the others are in watts */
    SENSOR_POWER,
    SENSOR_INSTANT, /* this and the rest are NVML's fields */
    SENSOR_MEAN,
    SENSOR_MODULE,
    SENSOR_MODULE_MEAN,
    SENSOR_COUNT
} Sensor;

typedef struct {
    double at_s, took_s;
    double value[SENSOR_COUNT];
} EnergyRow;

typedef struct {
    double at_s;
    GpuState state;
    bool has_compute_process;
    double value[METRIC_COUNT];
} MetricRow;

/* The rows of one GPU or meter. A meter has no metrics. */
typedef struct {
    GArray *energy, *metrics;
} Track;

/* At first the sensors are read as fast as is harmless, to find their period. */
#define TRACE_FAST_S 2.0
#define TRACE_LONGEST_S 600.0

typedef struct Trace Trace;

/* `nvml_calls` is the survey of an NVIDIA GPU, and NULL for any other. */
Trace *trace_gpu(Gpu *gpu, GPtrArray *nvml_calls);

/* It has a track for each meter. */
Trace *trace_meters(Meters *meters);

/* For how long the GPU has been working without a break; unknown if it does not say. */
double trace_busy_for_s(Trace *trace);

/* Ends it. False if its thread is stuck in a reading, and so may still use the GPU or the meters.
 */
bool trace_stop(Trace *trace);

/* Once it has been stopped. */
const Track *trace_track(const Trace *trace, guint index);
void trace_free(Trace *trace);

/* Less than this is a desktop's flicker, and no load. */
#define TRACE_BUSY_PCT 10.0
