/* The processes that a monitor log lists, each with its peak memory on each GPU. */
#pragma once

#include "logs/log_roster.h"
#include "optimize/stats.h"

enum { PROCESS_TALLY_LIMIT = 20000 };

typedef struct {
    int pid;
    char *name, *gpu_id;
    const LogGpu *first_gpu; /* in whose rows it was first listed */
    bool gpu_is_certain;     /* monitor_gpu.sh lists it in the rows of every GPU, and no UUIDs */
    guint64 samples;
    LogTime first, last;
    Spread mem_mib;
} LogProcess;

typedef struct {
    GPtrArray *processes; /* of LogProcess, in the order in which they appeared */
    guint64 unreadable;   /* entries that are not "pid, name, GPU, memory" */
    GHashTable *by_key;
    GString *key;
} ProcessTally;

ProcessTally *process_tally_new(void);
void process_tally_free(ProcessTally *tally);

/* False if that would pass the limit. */
bool process_tally_add(ProcessTally *tally, const LogGpu *gpu, const LogRow *row);
