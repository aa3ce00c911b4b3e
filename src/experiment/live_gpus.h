/* All of a running job's GPUs as one, for the live tuner: also those that it reaches later, and
 * those of other nodes. */
#pragma once

#include "experiment/job_gpus.h"
#include "optimize/live_signal.h"

typedef struct LiveGpus LiveGpus;

LiveGpus *live_gpus_new(Experiment *experiment);
void live_gpus_free(LiveGpus *gpus);

typedef struct {
    unsigned count, working; /* how many the job has been seen on, and at work on */
    double energy_j;         /* so far, from any origin; or unknown */
    double lag_s;            /* by how much that trails the truth */
    double power_w, idle_w;  /* of what that covers: now, and with no work */
    double busy;             /* the share of the time for which the busiest is at work */
    double busy_s;           /* that, added up since the job began */
    double clock_mhz;        /* now, of the busiest */
    double load_mhz;         /* the highest under load at the baseline, or unknown */
    GpuActivity gpus[LIVE_MOST_GPUS];
    bool is_seen;    /* the job, on a GPU */
    bool has_acted;  /* the last change is in force on all */
    bool awaits_top; /* one may yet show that its clock can be put back */
} LiveReading;

/* Enters the activity of the `place`th GPU. Those that share a place show the least of each. */
void live_reading_note_activity(LiveReading *reading, unsigned place, const GpuActivity *activity);

/* As run_measure. Its observer calls the functions below. */
Run *live_gpus_measure(LiveGpus *gpus, const RunSpec *spec, GError **error);

/* After each snapshot. With `may_take` it takes control of each GPU that the job has been seen on.
 * It fails if control is lost, or someone else uses a GPU. */
bool live_gpus_watch(LiveGpus *gpus, const Accumulator *so_far, bool may_take, LiveReading *reading,
                     GError **error);

bool live_gpus_steer(LiveGpus *gpus, const Settings *settings, GError **error);

/* Whether there have been enough samples to judge the settings. Then `complaint` is why they do not
 * hold, or NULL. */
bool live_gpus_judge(const LiveGpus *gpus, char **complaint);

/* As experiment_clock_limit, but cheap. */
double live_gpus_clock_limit(const LiveGpus *gpus);

/* Which GPUs the job has used. The caller may add its run. */
Usage *live_gpus_usage(LiveGpus *gpus);

/* What the readings' energy covers, in words, and how much of it a run used. */
Label live_gpus_coverage(const LiveGpus *gpus);
double live_gpus_energy_j(const LiveGpus *gpus, const Run *run);
