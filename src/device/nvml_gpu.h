/* One NVIDIA GPU behind its handle. */
#pragma once

#include "device/nvml_api.h"
#include "device/reading.h"

typedef struct {
    const NvmlApi *api;
    NvmlDevice handle; /* NULL until it is attached */
    bool sensor_chosen, has_instant_power;
    const Reading *reading;        /* the one under way */
    NvmlStatus fatal;              /* of the reading under way: the answer that showed it lost */
    unsigned successes, mysteries; /* of the reading under way: calls that gave 0, and 999 */
    void *entries;                 /* room for its process lists */
    uint32_t entry_room;
} NvmlGpu;

/* Attaches the GPU if need be, then reads it as Backend.read promises. */
void nvml_gpu_read(NvmlGpu *gpu, unsigned index, MetricSet wanted, GpuInfo *info, Reading *reading);
