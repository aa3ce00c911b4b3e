/* A snapshot as Prometheus's series, in base units. A pure function. */
#pragma once

#include "commands/serve/snapshot.h"

typedef struct {
    bool jobs, processes, dcgm_names;
} Extras;

void exposition_append(GString *out, const Snapshot *snapshot, Extras extras);
