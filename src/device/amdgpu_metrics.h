/* The binary file gpu_metrics, whose layout changes with each revision. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What the chip does not fill in, and all of a layout that is not known, is NAN. */
typedef struct {
    double energy_j;  /* in the documented unit, which some chips do not keep: check it */
    double throttle;  /* a mask of Throttle */
    double clock_mhz; /* of the fastest compute die of an MI300 */
} AmdgpuMetrics;

AmdgpuMetrics amdgpu_metrics_parse(const uint8_t *bytes, size_t length);
