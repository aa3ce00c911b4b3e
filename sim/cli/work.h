/* The commands `work` and `job`, for tests that run them inside their own process. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* `args` begin with the command's name. It ends early once `*is_cancelled`. Gives the exit status.
 */
int work_run(char **args, FILE *out, FILE *err, const bool *is_cancelled, GError **error);
int script_run(char **args, FILE *out, FILE *err, const bool *is_cancelled, GError **error);
