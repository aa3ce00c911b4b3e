/* The GPUs and meters that watch a job, over any number of runs. */
#pragma once

#include "job/target.h"
#include "job/user_metric.h"

/* What a run reads of the job's GPUs. */
#define SENSOR_SET_METRICS                                                        \
    (ENERGY_METRICS | METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_GPU_UTIL) | \
     METRIC_BIT(METRIC_CLOCK) | METRIC_BIT(METRIC_THROTTLE) | METRIC_BIT(METRIC_PROCESSES))

typedef struct {
    GPtrArray *gpus;    /* of Gpu: all that are sampled, which are whole power domains */
    GPtrArray *visible; /* those of them that the job is expected to see */
    Meters *meters;
    UserMetrics *metrics;
    Owners *owners;
    Sampler *sampler;  /* NULL until it is needed */
    off_t input_start; /* where stdin stood at first; -1 unless it is a file */
    guint64 executions;
} SensorSet;

/* `named` is the text of --gpus, or NULL to go by the job's `environment`. `metric_specs` is as for
 * user_metrics_new. It borrows `gpus` and `meters`. */
SensorSet *sensor_set_new(const Gpus *gpus, const char *named, char **environment, Meters *meters,
                          char **metric_specs, GError **error);
void sensor_set_free(SensorSet *sensors);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SensorSet, sensor_set_free)

/* Before the first run. */
void sensor_set_change_meters(SensorSet *sensors, Meters *meters);

Sampler *sensor_set_sampler(SensorSet *sensors);

/* Between runs: reads these metrics of every GPU. */
void sensor_set_read(SensorSet *sensors, MetricSet metrics);

/* A process that is not the job's and computes on a GPU or the rest of its power domain, by their
 * last readings; or NULL. */
const GpuProcess *sensor_set_other_user(const Gpu *gpu);

/* Says which energy cannot be measured, while there is still time not to run the job. */
void sensor_set_warn(const SensorSet *sensors, Notify notify);
