/* Looks out for GPUs that were not there at the start, as when a service starts before a driver
 * does. It looks in the background, at first every second and in the end every half minute. */
#pragma once

#include "device/gpus.h"

typedef struct Scout Scout;

Scout *scout_new(const Gpus *gpus, const char *sysroot);
void scout_free(Scout *scout);

/* Whether a driver has more GPUs than `gpus` holds. Never waits. */
bool scout_sees_more(Scout *scout, const Gpus *gpus);
