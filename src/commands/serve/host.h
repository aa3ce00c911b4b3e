/* The host's meters as counters: those that give only power are integrated. */
#pragma once

#include "commands/serve/snapshot.h"
#include "device/meter.h"

typedef struct Host Host;

Host *host_new(Meters *meters, double interval_s);
void host_free(Host *host);

/* Reads the meters into their part of the snapshot. */
void host_read(Host *host, bool with_energy, Snapshot *snapshot);
