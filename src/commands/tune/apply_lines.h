/* The command lines that apply a tune's result. Each is given only where it would work. */
#pragma once

#include "cli/command.h"
#include "commands/tune/tune.h"

/* A list of text, which is empty unless the verdict is that it saves. */
GPtrArray *apply_lines(const Tune *tune, const Experiment *experiment, const Invocation *call);
