/* Time in seconds. Spans are measured on the monotonic clock, which nobody can step. */
#pragma once

#include "base/units.h"

double clock_now_s(void);
double clock_unix_s(void);

/* "2026-01-05 08:00:00" in the local time zone. */
Label clock_local_label(double unix_s);
