/* One measurement of a job. */
#pragma once

#include "job/sampling.h"

/* Time, energy and figures are per execution. The arrays follow the rig's GPUs, meters and figures.
 */
typedef struct {
    JobOutcome outcome; /* from the first execution's start to the last one's end */
    double started_unix_s, time_s;
    unsigned executions;
    bool timed_out;
    GpuRun *gpus;
    Energy *meters;
    double *metrics;
    GArray *nodes;     /* of NodeRun, for a run that other nodes measured */
    char *stderr_tail; /* if it was asked for */
    /* These are for whoever holds a setting to fill in. */
    char *not_held; /* why the setting did not hold, or NULL */
    unsigned marks; /* of Mark */
    bool gave_way;  /* to someone else who began to use the GPU */
} Run;

void run_free(Run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Run, run_free)

/* Called after each sample while the job runs. If it gives
 * false, the job is ended. */
typedef bool (*RunObserver)(void *data, const Sampling *sampling);

typedef struct {
    JobSpec job;
    double min_time_s; /* the command is executed again until this much time has passed */
    double timeout_s;  /* for one execution; 0 for none */
    bool impatient;    /* a job that does not obey a request to stop is ended */
    bool keep_stderr;
    bool always_fine; /* energy is sampled throughout as often as at the start */
    RunObserver observe;
    void *data;
} RunSpec;

/* Runs the job, then samples on until the sensors have caught up. Each execution reads a file on
 * stdin from the same place. A job that fails is still a run; only one that cannot be started, or
 * is interrupted before that, is an error. */
Run *run_measure(SensorSet *sensors, const RunSpec *spec, GError **error);

/* For an observer: the run as if its job, in its only execution, had ended now. */
Run *run_so_far(const Sampling *sampling);

/* Whether it ran to its end and succeeded. */
bool run_is_whole(const Run *run);
