/* Adds up launches by the name of their kernel. */
#pragma once

#include "commands/collect/profiler.h"

/* Of KernelTime, by name. */
GHashTable *kernel_tally_new(void);

void kernel_tally_add(GHashTable *tally, const char *name, double launches, double nano_sec);

/* Empties the tally. `cycles` may be unknown. */
KernelTimes *kernel_times_from(GHashTable *tally, double cycles);
