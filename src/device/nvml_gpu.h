/* One NVIDIA GPU behind its handle. */
#pragma once

#include "device/nvml_call.h"

/* Attaches the GPU if need be, then reads it as Backend.read promises. */
void nvml_gpu_read(NvmlGpu *gpu, unsigned index, MetricSet wanted, GpuInfo *info, Reading *reading);

void nvml_gpu_clear(NvmlGpu *gpu);
