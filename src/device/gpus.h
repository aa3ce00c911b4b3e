/* The machine's GPUs, of every vendor. */
#pragma once

#include "base/worker_pool.h"
#include "device/backend.h"

/* A slow metric keeps the driver for tens of milliseconds, so what runs for good reads it this
 * seldom. */
#define GPU_SLOW_EVERY_S 2.5

typedef struct Probe Probe;

typedef struct {
    int index; /* NVIDIA's first, numbered as nvidia-smi does, then AMD's, then Intel's */
    const Backend *backend;
    GpuInfo info;
    Reading reading;
    bool fresh;               /* `reading` came with the sampler's last snapshot */
    double slow_every_s;      /* the least time between reads of its slow metrics */
    const GPtrArray *machine; /* all the machine's GPUs, this one included */
    Probe *probe;
} Gpu;

typedef struct {
    const Backend *backend;
    Driver driver;
    char *sysroot;
    Task opening;
    bool is_hung;           /* it did not open in time */
    _Atomic double alive_s; /* when it last showed progress in attaching any GPU */
    atomic_bool has_attached;
} Vendor;

typedef struct {
    GPtrArray *vendors;  /* of Vendor */
    GPtrArray *all;      /* of Gpu */
    double notice_due_s; /* see gpus_note_wait */
} Gpus;

/* Finds the drivers and counts their GPUs, of which nothing is known yet. Never fails, and never
 * waits for good: each vendor's driver says what is wrong with it. `sysroot` is "" for the real
 * machine. */
Gpus *gpus_find(const char *sysroot);
void gpus_free(Gpus *gpus);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gpus, gpus_free)

/* To be called while the GPUs are first waited for. If that has taken a few seconds, it tells the
 * user so, once. */
void gpus_note_wait(Gpus *gpus);

/* A vendor whose driver has not started, or has attached none of its GPUs, in all the time that it
 * was given; or NULL. */
const Vendor *gpus_silent_vendor(const Gpus *gpus);

/* Asks the driver, which may never answer, so this is for the sampler's threads. `reading` has been
 * reset. A slow metric is read in the background while calls keep asking for it, and is unknown
 * until its first answer; so is a rate until its second. False if another thread is still in a call
 * on this GPU. */
bool gpu_read(Gpu *gpu, MetricSet wanted, GpuInfo *info, Reading *reading);

/* Without persistence mode, NVIDIA's driver takes 1 to 3 s to start each GPU, and about 30 s on a
 * large machine. It is given this long to load, and as long again to attach its first GPU. */
#define GPU_START_TIMEOUT_S 60.0

/* For a program whose own time is limited: before gpus_find, sets when all that waiting ends. */
void gpus_limit_start(double until_s);

/* A GPU that takes longer than this over one call counts as lost until it answers. */
#define GPU_TIMEOUT_S 3.0

/* When the call that is under way counts as hung; INFINITY if there is none. */
double gpu_hangs_at_s(const Gpu *gpu);

/* Whether a slow metric has been asked for, and has yet to give its first value. */
bool gpu_awaits_slow_metric(const Gpu *gpu);

/* The root of the /proc in which its processes are. */
const char *gpu_proc_root(const Gpu *gpu);

/* Its UUID, or else its PCI address; "" for one that was lost before either could be read. */
const char *gpu_id(const Gpu *gpu);

/* Its product name, or else its vendor's. */
const char *gpu_name(const Gpu *gpu);

/* The version of its driver, or NULL. */
const char *gpu_driver(const Gpu *gpu);
