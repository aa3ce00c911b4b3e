/* The MIG instances of an NVIDIA GPU. They come and go, so no handle of one is kept. */
#pragma once

#include "device/nvml_call.h"

/* Sets `mig` and `mig_uuids`. */
void nvml_mig_identify(NvmlGpu *gpu, GpuInfo *info);

/* The same, and fills in the reading's instances. */
void nvml_mig_read(NvmlGpu *gpu, GpuInfo *info, Reading *reading);

/* Lists the processes instance by instance, for a user to whom the card's own list is refused. */
void nvml_mig_list_processes(NvmlGpu *gpu, Reading *reading);
