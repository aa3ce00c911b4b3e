/* Experiments as they come out of a store: plain values that need the store no longer. All text is
 * valid UTF-8. */
#pragma once

#include "store/store.h"

/* Stands for the id of the newest experiment. */
#define STORE_LAST 0

/* The fields are those of RunRecord. Equal text is the same pointer within an experiment. */
typedef struct {
    gint64 id;
    guint point; /* its place in the experiment's points */
    const char *role, *message, *energy_covers;
    unsigned block, executions, marks;
    Outcome outcome;
    int exit_status;
    double started_unix_s, span_s;
    double time_s, gpu_energy_j, host_energy_j, total_energy_j, energy_error_j, measured_clock_mhz;
} StoredRun;

typedef struct {
    const char *name;
    double *values; /* one for each run */
} StoredMetric;

typedef struct {
    gint64 id;
    ExperimentRecord record;
    GpuRecord *used_gpus; /* those of the record's that any run used; failing that, all */
    size_t used_gpu_count;
    const char *conclusion;
    TuneRecord *tune;                       /* NULL but for a tune that has finished */
    double started_unix_s, finished_unix_s; /* the latter is unknown while it is unfinished */
    gint64 runs_done;                       /* a failed run that was made again counts once */

    /* Of Point, StoredRun (oldest first) and StoredMetric. They are empty in a list. */
    GArray *points, *runs, *metrics;
    GStringChunk *text;
} StoredExperiment;

void stored_experiment_free(StoredExperiment *experiment);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StoredExperiment, stored_experiment_free)

/* Every StoredExperiment, oldest first, without its runs. */
GPtrArray *store_list(Store *store, GError **error);

/* One experiment with its runs, as it stood at a single moment. */
StoredExperiment *store_load(Store *store, gint64 id, GError **error);
