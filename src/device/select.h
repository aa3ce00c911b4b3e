/* Which GPUs a command is about. Each function gives a list of Gpu that does not own them. */
#pragma once

#include "device/gpus.h"

/* Those in `list`: indices, UUIDs or their unique beginnings, MIG UUIDs, PCI addresses or "all",
 * with commas between. NULL selects all. An entry that matches no GPU is an error. */
GPtrArray *select_named(const Gpus *gpus, const char *list, GError **error);

/* Those that a job with this environment can see, by CUDA_VISIBLE_DEVICES and its AMD kin. Where
 * the variable cannot be resolved for certain, all that it might mean. */
GPtrArray *select_visible(const Gpus *gpus, char **environment);
