/* Samples on a schedule, and gives each page to the HTTP server, to a file, or to both. */
#pragma once

#include "commands/serve/exposition.h"
#include "device/kernel_log.h"

typedef struct {
    const char *sysroot;
    const char *gpus; /* as for select_named */
    Meters *meters;
    const KernelLog *kernel_log;
    MetricSet metrics;
    bool once;
    double interval_s;
    Notify notify;
    Extras extras;
    bool listens;
    const char *address;  /* as for listener_open */
    const char *textfile; /* or NULL */
} ServePlan;

/* Until a signal asks it to stop, and then removes the file. Or once, after a moment's sampling, to
 * the file or else to stdout. */
bool serve_run(const ServePlan *plan, GError **error);
