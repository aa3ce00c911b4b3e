/* What /proc says of the processes on the GPUs. A command line is read on a worker, since that
 * waits for as long as its process is stuck in a driver; so is a user's name, which may come from
 * afar. */
#pragma once

#include "commands/top/scene.h"
#include "device/gpus.h"

typedef struct Census Census;

Census *census_new(const char *sysroot);
void census_free(Census *census);

/* Follows the processes in the readings of a list of Gpu, and forgets all others. */
void census_take(Census *census, const GPtrArray *gpus);

/* Adds them to the scene's occupants. */
void census_show(const Census *census, const GPtrArray *gpus, Scene *scene);
