/* Between meter.c and the files that find each kind of meter. */
#pragma once

#include "device/meter.h"

typedef enum { SOURCE_RAPL, SOURCE_CRAY, SOURCE_ACPI } MeterKind;

typedef struct {
    Meter meter; /* first, so that Meters.all can list these */
    MeterKind kind;
    int fd;
    bool is_power;
    double scale;     /* joules or watts per unit of the file */
    double range;     /* a RAPL counter wraps here; unknown for one that only resets */
    double last, sum; /* in the file's units */
} MeterSource;

/* Adds a meter that reads `path`, and gives it for the caller to complete. If the file cannot be
 * read, it gives NULL, and records the problem unless the file does not exist. */
MeterSource *meter_add(Meters *meters, MeterKind kind, MeterScope scope, const char *name,
                       const char *path);

void meter_find_rapl(Meters *meters, const char *sysroot);
