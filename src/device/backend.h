/* What a vendor provides. Every function but `close` runs on a worker thread and may block for
 * good. Calls for one GPU never overlap, `read_slow` aside; calls for different GPUs may. */
#pragma once

#include "device/reading.h"

/* Text that is not known, or does not apply, is NULL. The owner of the Driver frees it. */
typedef struct {
    char *version;
    char *cuda_version;
    char *problem; /* why GPUs of this vendor cannot be read, in one sentence */
    char *fix;
    bool absent; /* the machine shows no sign of such a GPU, so the problem is no fault */
    unsigned gpu_count;
    void *state; /* the back end's own */
} Driver;

typedef struct {
    const char *vendor;

    /* Finds the driver and counts the GPUs, waking none. `sysroot` is "" for the real machine. */
    void (*open)(Driver *driver, const char *sysroot);

    /* Sets the state and the wanted metrics of GPU `index` in a reading that has been reset, with
     * power first. It fills in `info`, which is the same struct at every call, as it learns it.
     * Processes need only their pid, memory and kind. A sleeping GPU is left asleep. */
    void (*read)(void *state, unsigned index, MetricSet wanted, GpuInfo *info, Reading *reading);

    /* `state` is not NULL. */
    void (*close)(void *state);

    /* Whether its process ids are those of the sysroot's /proc rather than the real one. */
    bool pids_in_sysroot;

    /* The metrics whose calls block, which `read` leaves to `read_slow`. That sets the wanted ones
     * in `value`. It runs only once `read` has found the GPU working, and beside later reads. */
    MetricSet slow;
    void (*read_slow)(void *state, unsigned index, MetricSet wanted, double *value);

    /* Whether `read` can give each process its share of the GPU without listing them anew. The
     * reading then comes with the last list, and METRIC_BUSY_PROCESSES is wanted alone. */
    bool shares_without_list;
} Backend;

extern const Backend NVML_BACKEND;
extern const Backend AMDGPU_BACKEND;
extern const Backend INTEL_BACKEND;
