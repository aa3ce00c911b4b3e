/* What works on this machine, what does not, and the fix. */
#pragma once

#include "device/gpus.h"
#include "device/meter.h"
#include "results/checklist.h"

/* A checklist. It watches the GPUs in `list` for a second or two, to check their counters. */
GPtrArray *doctor_examine(const Gpus *gpus, const GPtrArray *list, Meters *meters,
                          const char *sysroot);
