/* An NVIDIA GPU's further metrics: its engines and its links. */
#pragma once

#include "device/nvml_call.h"

#define NVML_SLOW_METRICS (METRIC_BIT(METRIC_PCIE_TX) | METRIC_BIT(METRIC_PCIE_RX))

/* Sets the wanted ones in `value`, but for the slow ones. */
void nvml_activity_read(NvmlGpu *gpu, MetricSet wanted, double *value);

/* It changes nothing in `gpu`, and so may run beside a reading. */
void nvml_activity_read_slow(const NvmlGpu *gpu, MetricSet wanted, double *value);

void nvml_activity_free(NvmlGpu *gpu);
