/* The processes that a monitor log lists, each with its peak memory on each GPU. */
#pragma once

#include "logs/log_sample.h"
#include "optimize/stats.h"

enum { PROCESS_TALLY_LIMIT = 20000 };

/* What tells listings apart, with the text as the log spells it. */
typedef struct {
    guint host_number;
    int gpu_number; /* -1 if the rows of all the host's GPUs list it */
    int pid;
    Slice gpu_id, name;
} ProcessKey;

typedef struct LogProcess {
    int pid;
    char *name, *gpu_id;
    const LogGpu *first_gpu; /* in whose rows it was first listed */
    bool gpu_is_certain;     /* monitor_gpu.sh lists it in the rows of every GPU, and no UUIDs */
    guint64 samples;
    LogTime first, last;
    Spread mem_mib;

    ProcessKey key;
    struct LogProcess *successor; /* the one that was listed after it last time */
} LogProcess;

typedef struct {
    GPtrArray *processes; /* of LogProcess, in the order in which they appeared */
    guint64 unreadable;   /* entries that are not "pid, name, GPU, memory" */
    GHashTable *by_key;
    LogProcess *last;
} ProcessTally;

ProcessTally *process_tally_new(void);
void process_tally_free(ProcessTally *tally);

/* False if that would pass the limit. */
bool process_tally_add(ProcessTally *tally, const LogGpu *gpu, const LogRow *row);
