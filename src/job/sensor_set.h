/* The GPUs and meters that watch a job. */
#pragma once

#include "device/gpus.h"
#include "device/meter.h"
#include "job/user_metric.h"
#include "job/accumulator.h"

typedef struct {
    GPtrArray *gpus;    /* of Gpu: all that are sampled */
    GPtrArray *visible; /* those of them that the job is expected to see */
    Meters *meters;
    Figures *figures;
    Origins origins;
    off_t input_start; /* where stdin stood at first; -1 unless it is a file */
    guint64 executions;
} Rig;

/* `named` is the text of --gpus, or NULL to go by the environment. `figure_specs` is as for
 * figures_new. The rig borrows `gpus` and `meters`. */
Rig *rig_new(const Gpus *gpus, const char *named, Meters *meters, char **figure_specs,
             GError **error);
void rig_free(Rig *rig);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

/* Says which energy cannot be measured, while there is still time not to run the job. */
void rig_warn(const Rig *rig, Notify notify);

/* From now on a new process of this Slurm job is the job's, whoever its parent is. */
void rig_follow_slurm_job(Rig *rig, const char *id);
