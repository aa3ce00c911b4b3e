#include "job/sensor_set.h"

#include "device/select.h"

#include <unistd.h>

SensorSet *sensor_set_new(const Gpus *gpus, const char *named, Meters *meters, char **metric_specs,
                          GError **error)
{
    g_autoptr(UserMetrics) metrics = user_metrics_new(metric_specs, error);
    GPtrArray *sampled = metrics ? select_measured(gpus, named, error) : NULL;
    if (!sampled)
        return NULL;
    SensorSet *sensors = g_new(SensorSet, 1);
    *sensors = (SensorSet){
        .gpus = sampled,
        .visible = named ? g_ptr_array_ref(sampled) : select_visible(gpus, environ),
        .meters = meters,
        .metrics = g_steal_pointer(&metrics),
        .input_start = lseek(STDIN_FILENO, 0, SEEK_CUR),
        .origins.by_pid = g_hash_table_new(NULL, NULL),
    };
    return sensors;
}

void sensor_set_free(SensorSet *sensors)
{
    g_ptr_array_unref(sensors->gpus);
    g_ptr_array_unref(sensors->visible);
    user_metrics_free(sensors->metrics);
    g_hash_table_unref(sensors->origins.by_pid);
    g_free(sensors->origins.slurm_job);
    g_free(sensors);
}

void sensor_set_warn(const SensorSet *sensors, Notify notify)
{
    if (sensors->gpus->len == 0)
        notify("GPU energy cannot be measured: no GPU can be read; 'gpugauge doctor' says why");
    else if (sensors->visible->len == 0)
        notify("CUDA_VISIBLE_DEVICES or its AMD kin hides every GPU from the job");
    for (guint i = 0; i < sensors->visible->len; i++) {
        const Gpu *gpu = sensors->visible->pdata[i];
        const Reading *reading = &gpu->reading;
        if (reading->state == GPU_LOST)
            notify("the energy of GPU %d cannot be measured: %s", gpu->index, reading->problem);
        else if (gpu->info.in_package)
            notify("GPU %d (%s) has no meter; its energy is part of the host's", gpu->index,
                   gpu_name(gpu));
        else if (reading->state == GPU_OK && !known(reading->value[METRIC_POWER]) &&
                 !known(reading->value[METRIC_ENERGY]))
            notify("the energy of GPU %d (%s) cannot be measured: it reports no power", gpu->index,
                   gpu_name(gpu));
    }
}

void sensor_set_follow_slurm_job(SensorSet *sensors, const char *id)
{
    sensors->origins.slurm_job = g_strdup(id);
}
