#include "sample/host_total.h"

#include "device/domain.h"

static bool is_in_group(const Gpu *gpu, const Meters *meters, MeterGroup group)
{
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        if (meter->group == group && domain_is_in_meter(gpu, meters, meter))
            return true;
    }
    return false;
}

HostTotal host_total_of(const Snapshot *snapshot)
{
    const Meters *meters = snapshot->meters;
    MeterGroup group = meters_best_group(meters);
    if (group == METERS_NONE)
        return (HostTotal){.joules = NAN};
    HostTotal total = {0, meters->incomplete[group], meters->covers[group]};
    for (guint i = 0; i < meters->all->len; i++) {
        if (((const Meter *)meters->all->pdata[i])->group != group)
            continue;
        total.joules += snapshot->meter_states[i].energy.joules;
        total.partial |= snapshot->meter_states[i].energy.partial;
    }
    double gpus_j = 0;
    for (guint i = 0; meters_include_gpus(group) && i < snapshot->gpu_count; i++)
        if (is_in_group(snapshot->gpus[i].gpu, meters, group))
            gpus_j = sum_known(gpus_j, snapshot->gpus[i].state.energy.joules);
    if (total.joules < (1 - METER_CALIBRATION_SHARE) * gpus_j ||
        total.joules > METER_MOST_W * (snapshot->at_s - snapshot->start_s + 1))
        total.joules = NAN;
    return total;
}
