/* The GPUs and meters that watch a job, and one measured run of it. */
#pragma once

#include "device/gpus.h"
#include "device/meter.h"
#include "measure/figure.h"
#include "measure/watch.h"

/* Its arrays follow the rig's GPUs, meters and figures. */
typedef struct {
    JobOutcome outcome;
    double time_s;
    GpuRun *gpus;
    Energy *meters;
    double *figures;
} Run;

void run_free(Run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Run, run_free)

typedef struct {
    GPtrArray *gpus;    /* of Gpu: all that are sampled */
    GPtrArray *visible; /* those of them that the job is expected to see */
    Meters *meters;
    Figures *figures;
    Origins origins;
} Rig;

/* `named` is the text of --gpus, or NULL to go by the environment. `figure_specs` is as for
 * figures_new. The rig borrows `gpus` and `meters`. */
Rig *rig_new(const Gpus *gpus, const char *named, Meters *meters, char **figure_specs,
             GError **error);
void rig_free(Rig *rig);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

/* Says which energy cannot be measured, while there is still time not to run the job. */
void rig_warn(const Rig *rig, Notify notify);

/* Runs the job once, then samples on until the sensors have caught up. A job that fails is still a
 * run; only one that cannot be started is an error. */
Run *rig_measure(Rig *rig, const JobSpec *spec, GError **error);
