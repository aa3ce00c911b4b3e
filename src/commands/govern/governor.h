/* Watches a BOINC client, and keeps the right number of its tasks on each GPU. */
#pragma once

#include "commands/govern/config.h"
#include "device/gpus.h"

/* Gives one report if the interval is 0, and else runs until it is asked to stop. `gpus` is a list
 * of Gpu, which it takes over. */
bool governor_run(GovernConfig *config, GPtrArray *gpus, bool json, GError **error);
