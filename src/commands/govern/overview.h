/* The figures of one report line. */
#pragma once

#include "commands/govern/observe.h"
#include "render/json.h"

typedef struct {
    unsigned queued, x;
    double vram_pct, gtt_pct, task_gib;
    GString *dfs; /* " [.20 .20] [na] [.30]" */
    json_t *json; /* all of that, and each app's X */
} Overview;

/* The caller frees `dfs` and `json`. */
Overview overview_of(const Observer *observer, const BoincHost *host, const char *tag,
                     double ram_mib);
