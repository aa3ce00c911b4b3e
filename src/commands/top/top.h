/* The loop that joins a source, the keys and the screen. */
#pragma once

#include "commands/top/source.h"

/* Runs until the user quits or the terminal goes away. */
bool top_run(Source *source, bool ascii, GError **error);
