/* A recorded curve from a CSV file. Its header names `clock_mhz` or `power_cap_w` (or `knob` and
 * `setting`), `time_s`, and `power_w` or `energy_j`. Rows of the same setting are averaged. */
#pragma once

#include "base/error.h"
#include "model/physics.h"

bool curve_read(const char *path, Curve *curve, GError **error);
