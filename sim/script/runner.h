/* Runs a scripted job on the simulated GPUs. All its workers share the calling thread. */
#pragma once

#include "script/cost.h"

#include <stdio.h>

/* It ends early once `*is_cancelled`. */
bool runner_run(const Script *script, FILE *out, FILE *err, const bool *is_cancelled, Cost *cost,
                GError **error);
