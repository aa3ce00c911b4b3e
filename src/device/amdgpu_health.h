/* What sysfs says of an AMD GPU's health. */
#pragma once

#include "device/metric.h"

#define AMDGPU_PAGE_METRICS METRIC_RANGE(METRIC_RETIRED_PAGES, METRIC_RETIREMENT_FAILED)
#define AMDGPU_HEALTH_METRICS (METRICS_ECC | AMDGPU_PAGE_METRICS | METRIC_BIT(METRIC_PCIE_REPLAYS))

/* `device` is the card's folder, and `value` is all unknown. The reads poll the chip, so they may
 * block, and they wake a card that sleeps. */
void amdgpu_health_read(const char *device, MetricSet wanted, double *value);
