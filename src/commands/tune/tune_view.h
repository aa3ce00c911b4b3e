/* The result of a tune. */
#pragma once

#include "commands/tune/tune.h"

/* `flags` are those that `run` would need too, each with a blank before it. */
void tune_view_print(const Tune *tune, const char *flags, FILE *out);
json_t *tune_view_json(const Tune *tune, const char *flags);
