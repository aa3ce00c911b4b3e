/* The output of GPU tools that is recognised, but not read. */
#pragma once

#include "base/slice.h"

/* If the line marks such output, what that is and what to log instead, to follow "FILE is ".
 * Else NULL. */
const char *other_format_of(Slice line);
