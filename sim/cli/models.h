/* Real GPUs, each as the settings that turn the ideal GPU into it. */
#pragma once

#include "base/error.h"

/* The settings of GPU `index`, for g_strfreev. `name` is that of a model, or a file that
 * 'gpugauge doctor --record' has written. */
char **models_find(const char *name, unsigned index, GError **error);

/* How many GPUs a machine of that model has, unless it is told. 0 on an error. */
unsigned models_gpu_count(const char *name, GError **error);

/* Such as "t4|a100", for g_free. */
char *models_names(void);
