/* From what a clock on the wall showed to Unix time, and back for messages. */
#pragma once

#include "tabular/date_text.h"

/* `name` is such as "UTC", "+01:00" or "Europe/London", or NULL for this machine's zone. One that
 * is not known is a usage error that names `option`. */
GTimeZone *zone_new(const char *option, const char *name, GError **error);

/* The two differ in the hour that comes twice when clocks go back. Both are unknown in the hour
 * that is skipped when they go forward. */
typedef struct {
    double early_s, late_s;
} Instants;

Instants zone_instants(GTimeZone *zone, double wall_s);

/* "2026-01-05 08:00:00 CET" */
Label zone_label(GTimeZone *zone, double unix_s);
