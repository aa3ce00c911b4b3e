/* Settings as text: KEY=VALUE for every GPU or for the machine, I.KEY=VALUE for one GPU. Lists
 * of them end in NULL, and a later one overrides an earlier one. */
#pragma once

#include "base/error.h"
#include "model/machine.h"

/* The number of GPUs that the settings ask for. */
bool settings_gpu_count(char **settings, unsigned *count, GError **error);

/* Applies all of them, or none. */
bool settings_apply(Machine *machine, char **settings, GError **error);

void settings_print_help(void);
