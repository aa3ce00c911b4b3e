/* The workload, for the command `work` and for tests that run it inside their own process. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* `args` begin with "work". It ends early once `*is_cancelled`. Gives the exit status. */
int work_run(char **args, FILE *out, FILE *err, const bool *is_cancelled, GError **error);
