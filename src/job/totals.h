/* What one run cost, once it is known which GPUs the job used. */
#pragma once

#include "job/measure.h"
#include "render/json.h"

/* Reasons to doubt a run. */
typedef enum {
    MARK_PARTIAL = 1,
    MARK_SHARED = 2,
    MARK_UNKNOWN_PROCESS = 4,
    MARK_THERMAL = 8,
    MARK_TOO_SHORT = 16,
    MARK_MIG = 32,
    MARK_COUNTER_REJECTED = 64,
    MARK_HELD_LATE = 128,
    MARK_UNVERIFIED = 256,
    MARK_SUSPENDED = 512,
} Mark;

enum { MARK_COUNT = 10 };

/* Of mark 1 << bit. */
extern const struct MarkInfo {
    const char *name, *meaning;
} MARKS[MARK_COUNT];

/* Which of a rig's GPUs a job uses, from all the runs that have been added. */
typedef struct {
    const SensorSet *sensors;
    GpuUse *gpus;
    Attribution how;
} Usage;

void usage_init(Usage *usage, const SensorSet *sensors);
void usage_clear(Usage *usage);
void usage_add(Usage *usage, const Run *run);

typedef struct {
    double gpu_j, host_j;
    double total_j; /* both, with nothing counted twice */
    double gpu_w, host_w, total_w;
    double clock_mhz; /* of the GPUs that it used, while they were busy */
    Mark marks;
} Totals;

#define TOTALS_UNKNOWN ((Totals){NAN, NAN, NAN, NAN, NAN, NAN, NAN, 0})

/* What another node measured of a run. */
typedef struct {
    char *name;
    bool answered;
    bool interrupted; /* its figures end before the run did */
    Totals totals;
    Attribution how;
    Label covers;
    json_t *gpus;   /* those that it counted */
    json_t *report; /* all the lines that this was read from */
} NodeRun;

/* A node on which the job was not seen, while it was seen elsewhere, has only its host's energy. */
Totals totals_of_node(const Run *run, guint node);

Attribution totals_attribution(const Run *run, const Usage *usage);

Totals totals_of(const Run *run, const Usage *usage);

/* What its total is the energy of, in words; "" if it is unknown. */
Label totals_coverage(const Run *run, const Usage *usage);

/* The marks that one GPU gives a run, if the job used it. */
Mark totals_gpu_marks(const Run *run, const Usage *usage, guint gpu);
