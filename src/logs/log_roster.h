/* The GPUs that rows speak of. A GPU is its host and its UUID or PCI address; without one, its
 * host and index; without that, its host and name. */
#pragma once

#include "logs/log_sample.h"

enum { LOG_GPU_LIMIT = 4096 };

typedef struct LogGpu {
    guint number, host_number; /* from 0, in the order in which they were met */
    int index;                 /* the first that it had, or -1 */
    char *host, *id, *name;    /* "" if unknown */

    Slice host_cell, key_cell; /* as the log spells them */
    struct LogGpu *successor;  /* the GPU of the row after its last one */
} LogGpu;

typedef struct LogGpuSet LogGpuSet;

LogGpuSet *log_gpu_set_new(void);
void log_gpu_set_free(LogGpuSet *gpu_set);

/* Adds the GPU if it is new. NULL if that would pass the limit. */
const LogGpu *log_gpu_set_find(LogGpuSet *gpu_set, const LogRow *row);

/* Orders by host, then index, then UUID. */
int log_gpu_compare(const LogGpu *a, const LogGpu *b);
