#include "job/sampling.h"

#include "base/clock.h"
#include "base/signals.h"

#define ENERGY_METRICS (METRIC_BIT(METRIC_POWER) | METRIC_BIT(METRIC_ENERGY))
#define RUN_METRICS                                                                          \
    (ENERGY_METRICS | METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_GPU_UTIL) |            \
     METRIC_BIT(METRIC_CLOCK) | METRIC_BIT(METRIC_MEM_CLOCK) | METRIC_BIT(METRIC_THROTTLE) | \
     METRIC_BIT(METRIC_PROCESSES))

static void take_in_gpus(Sampling *sampling)
{
    SensorSet *sensors = sampling->sensors;
    for (guint i = 0; i < sensors->gpus->len; i++) {
        const Gpu *gpu = sensors->gpus->pdata[i];
        if (gpu->fresh)
            watch_add(&sampling->gpus[i], &gpu->reading, &sensors->origins, sampling->ended_s);
    }
}

/* A meter's counter keeps counting through a read that fails, so such a read is no gap. */
void sampling_take_meters(Sampling *sampling)
{
    Meters *meters = sampling->sensors->meters;
    meters_read(meters);
    double now_s = clock_now_s();
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        if (known(meter->power_w) || known(meter->energy_j))
            energy_track_add(&sampling->meters[i].track,
                             (EnergySample){now_s, meter->power_w, meter->energy_j});
    }
}

void sampling_begin(Sampling *sampling, SensorSet *sensors)
{
    const GPtrArray *meters = sensors->meters->all;
    *sampling = (Sampling){sensors, g_new(Watch, sensors->gpus->len),
                           g_new(MeterWatch, meters->len), INFINITY};
    for (guint i = 0; i < sensors->gpus->len; i++)
        watch_init(&sampling->gpus[i]);
    gpus_read_surely(sensors->gpus, RUN_METRICS);
    take_in_gpus(sampling);
    /* The job should start right after a sample of power, which a slow GPU's is no longer. */
    gpus_read_surely(sensors->gpus, ENERGY_METRICS);
    take_in_gpus(sampling);
    for (guint i = 0; i < meters->len; i++)
        energy_track_init(&sampling->meters[i].track, METER_LONGEST_STEP_S);
    sampling_take_meters(sampling);
    for (guint i = 0; i < meters->len; i++)
        sampling->meters[i].resets_before = ((const Meter *)meters->pdata[i])->resets;
}

void sampling_clear(Sampling *sampling)
{
    g_free(sampling->gpus);
    g_free(sampling->meters);
}

void sampling_take(Sampling *sampling, bool full)
{
    gpus_read(sampling->sensors->gpus, full ? RUN_METRICS : ENERGY_METRICS, SAMPLING_FINE_STEP_S);
    take_in_gpus(sampling);
}

static double settling_time_s(const Sampling *sampling)
{
    double longest_s = 0;
    for (guint i = 0; i < sampling->sensors->gpus->len; i++) {
        SensorLag lag = ((const Gpu *)sampling->sensors->gpus->pdata[i])->info.power_lag;
        if (known(sampling->gpus[i].track.last.power_w))
            longest_s = fmax(longest_s, lag.window_s + lag.refresh_s + SAMPLING_FINE_STEP_S);
    }
    return longest_s;
}

void sampling_settle(Sampling *sampling, JobOutcome *outcome)
{
    sampling->ended_s = outcome->ended_s;
    sampling_take_meters(sampling);
    double until_s = outcome->ended_s + settling_time_s(sampling);
    for (double now_s; (now_s = clock_now_s()) < until_s;) {
        sampling_take(sampling, false);
        SignalEvent event = signals_wait(fmin(now_s + SAMPLING_FINE_STEP_S, until_s));
        if (signals_ask_to_stop(event.number))
            outcome->stop_signal = event.number;
    }
    gpus_read_surely(sampling->sensors->gpus, ENERGY_METRICS);
    take_in_gpus(sampling);
}

void sampling_finish(const Sampling *sampling, const JobOutcome *outcome, GpuRun *gpus,
                     Energy *meters)
{
    const SensorSet *sensors = sampling->sensors;
    for (guint i = 0; i < sensors->gpus->len; i++)
        gpus[i] = watch_finish(&sampling->gpus[i], outcome,
                               ((const Gpu *)sensors->gpus->pdata[i])->info.power_lag);
    for (guint i = 0; i < sensors->meters->all->len; i++) {
        const MeterWatch *watch = &sampling->meters[i];
        meters[i] = energy_between(&watch->track, &watch->track, outcome->started_s,
                                   outcome->ended_s, (SensorLag){0});
        meters[i].partial |=
            ((const Meter *)sensors->meters->all->pdata[i])->resets != watch->resets_before;
    }
}
