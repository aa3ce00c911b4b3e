/* The machine's GPUs, of every vendor. No call here waits for good, whatever a driver does. */
#pragma once

#include "base/worker_pool.h"
#include "device/backend.h"

typedef struct Probe Probe;

typedef struct {
    int index; /* NVIDIA's first, numbered as nvidia-smi does, then AMD's, then Intel's */
    const Backend *backend;
    GpuInfo info;
    Reading reading;
    bool fresh; /* `reading` came with the last gpus_read; if not, the GPU is still answering */
    Probe *probe;
} Gpu;

typedef struct {
    const Backend *backend;
    Driver driver;
    char *sysroot;
    Task opening;
} Vendor;

typedef struct {
    GPtrArray *vendors; /* of Vendor */
    GPtrArray *all;     /* of Gpu */
} Gpus;

/* A GPU that takes longer than this over one call counts as lost until it answers. */
#define GPU_PATIENCE_S 3.0

/* Finds the GPUs and reads their basic metrics once. Never fails: each vendor's driver says what is
 * wrong with it. `sysroot` is "" for the real machine. */
Gpus *gpus_open(const char *sysroot);
void gpus_free(Gpus *gpus);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gpus, gpus_free)

/* Reads the wanted metrics of a list of Gpu. A slow metric is read in the background while calls
 * keep asking for it, and is unknown until its first answer; so is a rate until its second. A GPU
 * that has not answered after `patience_s` is left to finish, and a later call collects its
 * reading. */
void gpus_read(const GPtrArray *list, MetricSet wanted, double patience_s);

/* Waits instead until each has given a reading that was begun now, or is hung. */
void gpus_read_surely(const GPtrArray *list, MetricSet wanted);

/* As gpus_read_surely, but it waits for the first values of rates and slow metrics too: a quarter
 * of a second, and up to two for a slow driver. */
void gpus_read_settled(const GPtrArray *list, MetricSet wanted);

/* gpus_read in two halves, for a caller that has work to do meanwhile. */
void gpus_ask(const GPtrArray *list, MetricSet wanted);
void gpus_await(const GPtrArray *list, double patience_s);

/* Its UUID, or else its PCI address; "" for one that was lost before either could be read. */
const char *gpu_id(const Gpu *gpu);

/* Its product name, or else its vendor's. */
const char *gpu_name(const Gpu *gpu);

/* The version of its driver, or NULL. */
const char *gpus_driver_of(const Gpus *gpus, const Gpu *gpu);
