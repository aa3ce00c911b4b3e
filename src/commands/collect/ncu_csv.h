/* The kernels in what Nsight Compute prints with --csv: the details page or the raw one, of any
 * version, in any unit and locale, with other output around it. */
#pragma once

#include "commands/collect/profiler.h"

#define NCU_TIME_METRIC "gpu__time_duration.sum"
#define NCU_CYCLES_METRIC "gpc__cycles_elapsed.max"

/* No kernel is an error, and so is a launch without a time. */
KernelTimes *ncu_csv_read(const char *path, GError **error);
