/* Real GPUs, each as the settings that turn the ideal GPU into it. */
#pragma once

#include "base/error.h"

/* The settings, for g_strfreev. */
char **models_find(const char *name, GError **error);

/* Such as "t4|a100", for g_free. */
char *models_names(void);
