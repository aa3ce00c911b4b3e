/* Doctor's findings on measuring energy. */
#pragma once

#include "device/meter.h"
#include "sample/sampler.h"

/* Where this GPU's energy comes from, after the sampler has watched it. */
void examine_energy(GPtrArray *findings, const char *subject, const Gpu *gpu, Energy energy);

void examine_meters(GPtrArray *findings, const Meters *meters);
