/* The files of an AMD GPU that block: pcie_bw counts for a second, and ras/ polls the chip. */
#pragma once

#include "device/drm_card.h"

#define AMDGPU_SLOW_METRICS                                                  \
    (METRIC_BIT(METRIC_ECC_CORRECTED) | METRIC_BIT(METRIC_ECC_UNCORRECTED) | \
     METRIC_BIT(METRIC_PCIE_TX_BOUND) | METRIC_BIT(METRIC_PCIE_RX_BOUND))

/* It keeps no file open, and so may run beside a reading. A sleeping card is left asleep. */
void amdgpu_slow_read(const DrmCard *card, MetricSet wanted, double *value);
