/* The GPUs and meters that watch a job. */
#pragma once

#include "device/gpus.h"
#include "device/meter.h"
#include "job/accumulator.h"
#include "job/user_metric.h"

typedef struct {
    GPtrArray *gpus;    /* of Gpu: all that are sampled */
    GPtrArray *visible; /* those of them that the job is expected to see */
    Meters *meters;
    UserMetrics *metrics;
    Origins origins;
    off_t input_start; /* where stdin stood at first; -1 unless it is a file */
    guint64 executions;
} SensorSet;

/* `named` is the text of --gpus, or NULL to go by the environment. `metric_specs` is as for
 * user_metrics_new. The rig borrows `gpus` and `meters`. */
SensorSet *sensor_set_new(const Gpus *gpus, const char *named, Meters *meters, char **metric_specs,
                          GError **error);
void sensor_set_free(SensorSet *sensors);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SensorSet, sensor_set_free)

/* Says which energy cannot be measured, while there is still time not to run the job. */
void sensor_set_warn(const SensorSet *sensors, Notify notify);

/* From now on a new process of this Slurm job is the job's, whoever its parent is. */
void sensor_set_follow_slurm_job(SensorSet *sensors, const char *id);
