/* The kernels in an SQLite export of Nsight Systems. Copies are not counted. */
#pragma once

#include "commands/collect/profiler.h"

/* No kernel is an error. */
KernelTimes *nsys_export_read(const char *path, GError **error);
