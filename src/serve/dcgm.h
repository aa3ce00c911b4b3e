/* The metrics that we share with dcgm-exporter, under its names, units and labels. */
#pragma once

#include "serve/snapshot.h"

void dcgm_append(GString *out, const Snapshot *snapshot);
