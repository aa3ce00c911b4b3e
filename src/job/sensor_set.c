#include "job/sensor_set.h"

#include "device/select.h"

#include <unistd.h>

Rig *rig_new(const Gpus *gpus, const char *named, Meters *meters, char **figure_specs,
             GError **error)
{
    g_autoptr(Figures) figures = figures_new(figure_specs, error);
    GPtrArray *sampled = figures ? select_measured(gpus, named, error) : NULL;
    if (!sampled)
        return NULL;
    Rig *rig = g_new(Rig, 1);
    *rig = (Rig){
        .gpus = sampled,
        .visible = named ? g_ptr_array_ref(sampled) : select_visible(gpus, environ),
        .meters = meters,
        .figures = g_steal_pointer(&figures),
        .input_start = lseek(STDIN_FILENO, 0, SEEK_CUR),
        .origins.by_pid = g_hash_table_new(NULL, NULL),
    };
    return rig;
}

void rig_free(Rig *rig)
{
    g_ptr_array_unref(rig->gpus);
    g_ptr_array_unref(rig->visible);
    figures_free(rig->figures);
    g_hash_table_unref(rig->origins.by_pid);
    g_free(rig->origins.slurm_job);
    g_free(rig);
}

void rig_warn(const Rig *rig, Notify notify)
{
    if (rig->gpus->len == 0)
        notify("GPU energy cannot be measured: no GPU can be read; 'gpugauge doctor' says why");
    else if (rig->visible->len == 0)
        notify("CUDA_VISIBLE_DEVICES or its AMD kin hides every GPU from the job");
    for (guint i = 0; i < rig->visible->len; i++) {
        const Gpu *gpu = rig->visible->pdata[i];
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

void rig_follow_slurm_job(Rig *rig, const char *id)
{
    rig->origins.slurm_job = g_strdup(id);
}
