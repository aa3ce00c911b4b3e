/* Nsight Compute. The kernels come from what it prints with --csv: the details page or the raw one,
 * of any version, in any unit and locale, with other output around it. */
#pragma once

#include "commands/collect/profiler.h"

/* No kernel is an error, and so is a launch without a time. */
KernelTimes *ncu_csv_read(const char *path, GError **error);
