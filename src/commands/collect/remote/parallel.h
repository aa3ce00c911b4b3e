/* Transfers several things at once. No thread outlives the call, so the program may fork later. */
#pragma once

#include "base/error.h"

/* Calls `work` for each index below `count`. After a failure, no more are begun. */
bool parallel_each(size_t count, bool (*work)(void *data, size_t index, GError **error), void *data,
                   GError **error);
