/* The host's energy since a sampler began, for a program that watches the whole machine. */
#pragma once

#include "sample/sampler.h"

typedef struct {
    double joules;
    bool partial;
    const char *covers; /* NULL if the machine has no sound meter */
} HostTotal;

/* By the best group of meters. It is unknown while that is impossible, or less than its GPUs'. */
HostTotal host_total_of(const Snapshot *snapshot);
