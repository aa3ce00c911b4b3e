/* Which GPUs a command is about. Each function gives a list of Gpu that does not own them. */
#pragma once

#include "device/gpus.h"

/* Those in `list`: indices, UUIDs or their unique beginnings, MIG UUIDs, PCI addresses or "all",
 * with commas between. NULL selects all. An entry that matches no GPU is an error. */
GPtrArray *select_named(const Gpus *gpus, const char *list, GError **error);

/* As select_named, but NULL leaves out Intel's integrated GPU if there is any other: it cannot be
 * measured or set, and a job that merely opens a window would seem to use it. */
GPtrArray *select_measured(const Gpus *gpus, const char *list, GError **error);

/* Those of them that a job with this environment can see, by CUDA_VISIBLE_DEVICES and its kin.
 * Where the variable cannot be resolved for certain, all that it might mean. */
GPtrArray *select_visible(const Gpus *gpus, char **environment);
