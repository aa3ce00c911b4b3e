/* An NVIDIA GPU's error counts, the repairs of its memory, its Xid events and its licence. */
#pragma once

#include "device/nvml_call.h"

/* Sets the wanted ones in `value`. Xid events count from the first call that wants them. */
void nvml_health_read(NvmlGpu *gpu, MetricSet wanted, double *value);

void nvml_health_free(NvmlGpu *gpu);
