/* Looks out for GPUs that were not there at the start, as when a service starts before a driver
 * does. It looks in the background, at first every second and in the end every half minute. */
#pragma once

#include "device/gpus.h"

typedef struct Rescan Rescan;

Rescan *rescan_new(const Gpus *gpus, const char *sysroot);
void rescan_free(Rescan *rescan);

/* Whether a driver has more GPUs than `gpus` holds. Never waits. */
bool rescan_finds_more(Rescan *rescan, const Gpus *gpus);
