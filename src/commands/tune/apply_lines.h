/* The command lines that apply a tune's result. */
#pragma once

#include "commands/tune/tune.h"

/* A list of text, which is empty unless the verdict is that it saves. `flags` are those that `run`
 * would need too, each with a blank before it. */
GPtrArray *apply_lines(const Tune *tune, const char *flags);
