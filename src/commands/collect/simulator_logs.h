/* What a simulator leaves in its working folder, and what that says about a failure. */
#pragma once

#include "base/error.h"

#define SIMULATOR_STDOUT "stdout.log"

/* Whether a file of this name is its stdout, its stderr or MGPUSim's own log. */
bool simulator_logs_include(const char *name);

/* The line that names why it failed, or else the last line of each log. NULL if all are empty. */
char *simulator_logs_cause(const char *folder);
