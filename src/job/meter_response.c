#include "job/meter_response.h"

#include "device/domain.h"

/* The meter must show this share of the GPUs' rise, which leaves room for other parts to rest. */
static const double SHOWN_SHARE = 0.8;

/* A smaller rise is lost in a machine's noise. */
static const double LEAST_RISE_W = 10;

/* A meter may trail by this many of the intervals that it admits to, or of the time that the
 * samples take to show a change. */
static const double ADMITTED_INTERVALS = 3, SAMPLING_S = 0.25;

typedef struct {
    double joules, quick_w, mean_w;
} Load;

static Load load_of_gpus(const Snapshot *snapshot, guint meter)
{
    const Meters *meters = snapshot->meters;
    Load load = {0};
    for (guint i = 0; i < snapshot->gpu_count; i++) {
        const EnergyState *state = &snapshot->gpus[i].state;
        if (!domain_is_in_meter(snapshot->gpus[i].gpu, meters, meters->all->pdata[meter]))
            continue;
        load.joules = sum_known(load.joules, state->energy.joules);
        load.quick_w = sum_known(load.quick_w, state->track.last.power_w);
        load.mean_w = sum_known(load.mean_w, state->track.last.mean_w);
    }
    return load;
}

void meter_response_init(MeterResponse *response, const Snapshot *first, guint meter)
{
    Load load = load_of_gpus(first, meter);
    *response = (MeterResponse){.meter_before_w = first->meter_states[meter].track.last.power_w,
                                .gpus_before_w = fmax(load.quick_w, load.mean_w)};
}

void meter_response_add(MeterResponse *response, const Snapshot *snapshot, guint meter)
{
    if (!known(response->meter_before_w))
        return;
    Load load = load_of_gpus(snapshot, meter);
    double seconds = snapshot->at_s - snapshot->start_s;
    double gpus_j = load.joules - response->gpus_before_w * seconds;
    double meter_j =
        snapshot->meter_states[meter].energy.joules - response->meter_before_w * seconds;
    response->rise_w = fmax(response->rise_w, load.mean_w - response->gpus_before_w);
    response->shortfall_j = max_known(response->shortfall_j, SHOWN_SHARE * gpus_j - meter_j);
}

/* After a step, a mean over W seconds trails a share S of it by up to S * S * W / 2 seconds. */
double meter_response_window_s(const MeterResponse *response, const Meter *meter)
{
    if (response->rise_w < LEAST_RISE_W)
        return NAN;
    double window_s = 2 * response->shortfall_j / response->rise_w / (SHOWN_SHARE * SHOWN_SHARE);
    return fmax(window_s - ADMITTED_INTERVALS * fmax(meter->lag.window_s, SAMPLING_S), 0);
}
