/* The simulated machine: the file that holds its GPUs, their names, and which ones a process sees.
 */
#pragma once

#include "model/gpu.h"

#define STATE_VARIABLE "GPUGAUGE_SIM"
#define VISIBLE_VARIABLE "GPUGAUGE_SIM_VISIBLE"

enum { MAX_GPUS = 16, MIG_SLOTS = 7, WHOLE_GPU = MIG_SLOTS };
enum { INIT_OK, INIT_NOT_LOADED, INIT_MISMATCH, INIT_NO_PERMISSION, INIT_HANG };

typedef struct {
    uint64_t format;
    _Atomic int init;
    double init_ms;
    _Atomic uint64_t workloads_started;
    unsigned gpu_count;
    SimGpu gpus[MAX_GPUS];
} Machine;

typedef struct {
    unsigned count;
    SimGpu *gpus[MAX_GPUS];
} Visible;

typedef struct {
    char text[SIM_TEXT_SIZE];
} Uuid;

/* Makes a machine in an empty file, or in private memory if `fd` is -1. Its GPUs come to life at
 * their first sim_gpu_update. On failure it gives NULL and sets errno. */
Machine *machine_create(int fd, unsigned gpu_count);

/* Maps the file for good. On failure it gives NULL and sets errno: EINVAL for another format. */
Machine *machine_open(const char *path);

/* The GPUs that VISIBLE_VARIABLE lists by index, or all of them, in the machine's order. */
Visible machine_visible(Machine *machine);

bool visible_has(const Visible *visible, const SimGpu *gpu);

/* `slot` is that of a MIG instance, or WHOLE_GPU. */
bool machine_has_slot(const SimGpu *gpu, unsigned slot);
Uuid machine_uuid(const SimGpu *gpu, unsigned slot);
