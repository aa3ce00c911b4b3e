/* Reads back what Slurm up to 25.11 sets on an NVIDIA GPU. Unlike a lock, it can be read. */
#pragma once

#include "device/gpus.h"

/* What the driver does not give is unknown. */
typedef struct {
    double mhz, memory_mhz, default_mhz;
    double running_mhz;
    bool refused; /* the driver says that this GPU has none, or no longer */
} ApplicationClocks;

/* It needs no privilege, and does not wait for good. */
ApplicationClocks application_clocks_read(const Gpu *gpu);
