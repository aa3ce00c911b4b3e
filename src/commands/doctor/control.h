/* Doctor's findings on changing a GPU's settings. */
#pragma once

#include "device/gpus.h"

/* Which settings this GPU has. */
void examine_knobs(GPtrArray *findings, const char *subject, const Gpu *gpu, const char *sysroot);

/* Whether the guardian can be started, and what earlier runs left changed. */
void examine_control(GPtrArray *findings, const char *sysroot);
