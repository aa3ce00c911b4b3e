#include "job/sensor_set.h"

#include "device/domain.h"
#include "device/select.h"

#include <unistd.h>

/* A listing is three calls, and a run makes at most one and a half of those a second. */
static const double LIST_GAP_S = 2.3;

void host_choice_drop(HostChoice *choice)
{
    choice->group = METERS_NONE;
    choice->is_made = choice->has_rejected = choice->was_dropped = true;
}

SensorSet *sensor_set_new(const Gpus *gpus, const char *named, const Target *attached,
                          Meters *meters, char **metric_specs, GError **error)
{
    const Vendor *silent = gpus_silent_vendor(gpus);
    if (silent && !named) {
        error_set(error, ERROR_FAILED,
                  "the %s driver does not answer, so the job cannot be measured and is not "
                  "started; see 'gpugauge doctor'",
                  silent->backend->vendor);
        return NULL;
    }
    g_autoptr(UserMetrics) metrics = user_metrics_new(metric_specs, error);
    g_autoptr(GPtrArray) chosen = metrics ? select_measured(gpus, named, error) : NULL;
    if (!chosen)
        return NULL;
    SensorSet *sensors = g_new(SensorSet, 1);
    *sensors = (SensorSet){
        .gpus = domain_complete(chosen),
        .visible = named ? g_ptr_array_ref(chosen)
                         : select_visible(gpus, attached ? target_environment(attached) : environ),
        .meters = meters,
        .metrics = g_steal_pointer(&metrics),
        .input_start = lseek(STDIN_FILENO, 0, SEEK_CUR),
        .owners = owners_new(),
        .attached = attached,
    };
    for (MeterGroup group = 0; group < METERS_NONE; group++)
        sensors->host.seen_window_s[group] = NAN;
    return sensors;
}

void sensor_set_free(SensorSet *sensors)
{
    g_clear_pointer(&sensors->sampler, sampler_free);
    g_ptr_array_unref(sensors->gpus);
    g_ptr_array_unref(sensors->visible);
    user_metrics_free(sensors->metrics);
    owners_free(sensors->owners);
    g_free(sensors);
}

void sensor_set_change_meters(SensorSet *sensors, Meters *meters)
{
    g_clear_pointer(&sensors->sampler, sampler_free);
    sensors->meters = meters;
}

Sampler *sensor_set_sampler(SensorSet *sensors)
{
    SamplerSpec spec = {.interval_s = 1, .metrics = SENSOR_SET_METRICS, .list_gap_s = LIST_GAP_S};
    if (!sensors->sampler)
        sensors->sampler = sampler_new(sensors->gpus, sensors->meters, &spec);
    return sensors->sampler;
}

guint sensor_set_place_of_sensor(const SensorSet *sensors, guint gpu)
{
    guint place;
    return g_ptr_array_find(sensors->gpus, domain_sensor_gpu(sensors->gpus->pdata[gpu]), &place)
               ? place
               : gpu;
}

void sensor_set_read(SensorSet *sensors, MetricSet metrics)
{
    owners_label(sensors->owners, sensors->attached,
                 sampler_read(sensor_set_sampler(sensors), metrics));
    bool needs_shares = false;
    for (guint i = 0; i < sensors->gpus->len; i++)
        needs_shares |= sensor_set_has_desktop_program(sensors->gpus->pdata[i]);
    if (needs_shares && !metric_in(metrics, METRIC_BUSY_PROCESSES))
        sensor_set_read(sensors, metrics | SENSOR_SET_SHARES);
}

bool sensor_set_has_desktop_program(const Gpu *gpu)
{
    for (guint i = 0; i < gpu->reading.processes->len; i++)
        if (owners_is_desktop_program(&g_array_index(gpu->reading.processes, GpuProcess, i)))
            return true;
    return false;
}

static const GpuProcess *other_user_of(const Gpu *gpu)
{
    for (guint i = 0; i < gpu->reading.processes->len; i++) {
        const GpuProcess *process = &g_array_index(gpu->reading.processes, GpuProcess, i);
        if (owners_is_at_work(process) && !(process->owner & (OWNER_JOB | OWNER_UNTRACED)))
            return process;
    }
    return NULL;
}

const GpuProcess *sensor_set_other_user(const Gpu *gpu)
{
    const GpuProcess *found = other_user_of(gpu);
    for (guint i = 0; !found && i < gpu->machine->len; i++)
        if (domain_is_same(gpu, gpu->machine->pdata[i]))
            found = other_user_of(gpu->machine->pdata[i]);
    return found;
}

void sensor_set_warn(const SensorSet *sensors, Notify notify)
{
    if (sensors->gpus->len == 0)
        notify("GPU energy cannot be measured: no GPU can be read; 'gpugauge doctor' says why");
    else if (sensors->visible->len == 0)
        notify("CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES hides every GPU from the job");
    for (guint i = 0; i < sensors->visible->len; i++) {
        const Gpu *gpu = sensors->visible->pdata[i];
        const Reading *reading = &domain_sensor_gpu(gpu)->reading;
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
