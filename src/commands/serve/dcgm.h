/* The metrics that we share with dcgm-exporter, under its names, units and labels. */
#pragma once

#include "commands/serve/snapshot.h"

void dcgm_append(GString *out, const Snapshot *snapshot);
