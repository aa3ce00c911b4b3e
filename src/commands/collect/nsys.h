/* Nsight Systems. The kernels come from its SQLite export; copies are not counted. */
#pragma once

#include "commands/collect/profiler.h"

/* No kernel is an error. */
KernelTimes *nsys_export_read(const char *path, GError **error);
