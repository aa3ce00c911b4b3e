/* The lines of a monitor log, which docs/monitor.md describes. */
#pragma once

#include "device/cpu.h"
#include "device/gpus.h"

#define LOG_DEFAULT_PATH "gpu_demon.log"

/* What the rows of one tick share. */
typedef struct {
    double unix_s;
    Label timestamp;
    const char *host;
    const Cpu *cpu;
    GString *scratch; /* kept, so that a row allocates nothing */
} LogTick;

/* With its line end. */
char *log_format_header(void);

/* What a row needs from its GPU. */
MetricSet log_format_metrics(void);

void log_format_row(GString *out, const LogTick *tick, const Gpu *gpu, double energy_j);
