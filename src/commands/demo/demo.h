/* A tour of the commands on a simulated GPU. It works in a temporary folder, which it removes, and
 * sees no real GPU or meter. */
#pragma once

#include "base/error.h"

bool demo_run(GError **error);
