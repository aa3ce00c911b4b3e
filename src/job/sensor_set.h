/* The GPUs and meters that watch a job, over any number of runs. */
#pragma once

#include "job/target.h"
#include "job/user_metric.h"

/* What a run reads of the job's GPUs. */
#define SENSOR_SET_METRICS                                                        \
    (ENERGY_METRICS | METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_GPU_UTIL) | \
     METRIC_BIT(METRIC_CLOCK) | METRIC_BIT(METRIC_THROTTLE) | METRIC_BIT(METRIC_PROCESSES))

/* What shows each process's share of a GPU. */
#define SENSOR_SET_SHARES (METRIC_BIT(METRIC_PROCESSES) | METRIC_BIT(METRIC_BUSY_PROCESSES))

/* The host meters that count in the totals of all the runs; see host_energy.h. */
typedef struct {
    bool is_made;
    MeterGroup group;
    bool has_rejected; /* a group that would have counted is not believed */
    bool was_dropped;  /* that was found too late for earlier runs, so all count the GPUs alone */
    const char *problems[METERS_NONE]; /* why each is not believed, or NULL */
    double seen_window_s[METERS_NONE]; /* as in meter_response_window_s */
} HostChoice;

/* From now on every run's total, earlier ones included, is that of its GPUs. */
void host_choice_drop(HostChoice *choice);

typedef struct {
    GPtrArray *gpus;    /* of Gpu: all that are sampled, which are whole power domains */
    GPtrArray *visible; /* those of them that the job is expected to see */
    Meters *meters;
    HostChoice host;
    UserMetrics *metrics;
    Owners *owners;
    const Target *attached; /* the job, if it was running before us; else NULL */
    Sampler *sampler;       /* NULL until it is needed */
    off_t input_start;      /* where stdin stood at first; -1 unless it is a file */
    guint64 executions;
} SensorSet;

/* `named` is the text of --gpus, or NULL to go by the job's environment. `metric_specs` is as for
 * user_metrics_new. It borrows `gpus`, `attached` and `meters`. */
SensorSet *sensor_set_new(const Gpus *gpus, const char *named, const Target *attached,
                          Meters *meters, char **metric_specs, GError **error);
void sensor_set_free(SensorSet *sensors);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SensorSet, sensor_set_free)

/* Before the first run. */
void sensor_set_change_meters(SensorSet *sensors, Meters *meters);

Sampler *sensor_set_sampler(SensorSet *sensors);

/* The place in `gpus` of the GPU whose sensor covers the one at `gpu`. */
guint sensor_set_place_of_sensor(const SensorSet *sensors, guint gpu);

/* Between runs: reads these metrics of every GPU, and the shares of desktop programs. */
void sensor_set_read(SensorSet *sensors, MetricSet metrics);

/* Whether its last reading has a process for which owners_is_desktop_program holds. */
bool sensor_set_has_desktop_program(const Gpu *gpu);

/* A process that is not the job's and computes on a GPU or the rest of its power domain, by their
 * last readings; or NULL. */
const GpuProcess *sensor_set_other_user(const Gpu *gpu);

/* Says which energy cannot be measured, while there is still time not to run the job. */
void sensor_set_warn(const SensorSet *sensors, Notify notify);
