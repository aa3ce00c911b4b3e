/* The processes on an NVIDIA GPU. */
#pragma once

#include "device/nvml_call.h"

/* Adds those behind a handle, the GPU's or an instance's, and counts all that the reading has.
 * False if they cannot be listed. */
bool nvml_processes_list(NvmlGpu *gpu, NvmlDevice handle, Reading *reading);

/* Gives the listed processes their utilisation. */
void nvml_processes_read_util(NvmlGpu *gpu, Reading *reading);
