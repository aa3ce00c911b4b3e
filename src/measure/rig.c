#include "measure/rig.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/tap.h"
#include "device/select.h"
#include "measure/ticker.h"

#include <unistd.h>

/* Power is read often where it jumps, at the start and the end; all else at the sensors' own pace.
 */
static const double FINE_STEP_S = 0.02, FINE_FOR_S = 2;
enum { FINE_STEPS_PER_FULL = 5 };

#define ENERGY_METRICS (METRIC_BIT(METRIC_POWER) | METRIC_BIT(METRIC_ENERGY))
#define RUN_METRICS                                                               \
    (ENERGY_METRICS | METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_GPU_UTIL) | \
     METRIC_BIT(METRIC_CLOCK) | METRIC_BIT(METRIC_THROTTLE) | METRIC_BIT(METRIC_PROCESSES))

typedef struct {
    EnergyTrack track;
    unsigned resets_before;
} MeterWatch;

typedef struct {
    Rig *rig;
    Watch *gpus;
    MeterWatch *meters;
    double ended_s;
} Sampling;

void run_free(Run *run)
{
    g_free(run->gpus);
    g_free(run->meters);
    g_free(run->figures);
    g_free(run);
}

Rig *rig_new(const Gpus *gpus, const char *named, Meters *meters, char **figure_specs,
             GError **error)
{
    g_autoptr(Figures) figures = figures_new(figure_specs, error);
    GPtrArray *sampled = figures ? select_named(gpus, named, error) : NULL;
    if (!sampled)
        return NULL;
    Rig *rig = g_new(Rig, 1);
    *rig = (Rig){
        .gpus = sampled,
        .visible = named ? g_ptr_array_ref(sampled) : select_visible(gpus, environ),
        .meters = meters,
        .figures = g_steal_pointer(&figures),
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
        else if (reading->state == GPU_OK && !known(reading->value[METRIC_POWER]) &&
                 !known(reading->value[METRIC_ENERGY]))
            notify("the energy of GPU %d (%s) cannot be measured: it reports no power", gpu->index,
                   gpu_name(gpu));
    }
}

static void sample_gpus(Sampling *sampling, MetricSet wanted, double patience_s)
{
    Rig *rig = sampling->rig;
    gpus_read(rig->gpus, wanted, patience_s);
    for (guint i = 0; i < rig->gpus->len; i++) {
        const Gpu *gpu = rig->gpus->pdata[i];
        if (gpu->fresh)
            watch_add(&sampling->gpus[i], &gpu->reading, &rig->origins, sampling->ended_s);
    }
}

/* A meter's counter keeps counting through a read that fails, so such a read is no gap. */
static void sample_meters(Sampling *sampling)
{
    Meters *meters = sampling->rig->meters;
    meters_read(meters);
    double now_s = clock_now_s();
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        if (known(meter->power_w) || known(meter->energy_j))
            energy_track_add(&sampling->meters[i].track,
                             (EnergySample){now_s, meter->power_w, meter->energy_j});
    }
}

static void begin_sampling(Sampling *sampling)
{
    Rig *rig = sampling->rig;
    for (guint i = 0; i < rig->gpus->len; i++)
        watch_init(&sampling->gpus[i]);
    sample_gpus(sampling, RUN_METRICS, GPU_PATIENCE_S);
    for (guint i = 0; i < rig->meters->all->len; i++)
        energy_track_init(&sampling->meters[i].track, METER_LONGEST_STEP_S);
    sample_meters(sampling);
    for (guint i = 0; i < rig->meters->all->len; i++)
        sampling->meters[i].resets_before = ((const Meter *)rig->meters->all->pdata[i])->resets;
}

static void follow(Sampling *sampling, Job *job)
{
    Ticker ticker = {clock_now_s(), FINE_STEP_S, 1};
    guint64 next_full = 1;
    while (!job_wait(job, ticker_due_s(&ticker))) {
        bool full = ticker.number >= next_full;
        sample_gpus(sampling, full ? RUN_METRICS : ENERGY_METRICS, FINE_STEP_S);
        if (full) {
            sample_meters(sampling);
            next_full = ticker.number + FINE_STEPS_PER_FULL;
        }
        ticker_advance(&ticker, clock_now_s());
        if (clock_now_s() - ticker.start_s > FINE_FOR_S)
            ticker.number = MAX(ticker.number, next_full);
    }
}

static double settling_time_s(const Sampling *sampling)
{
    double longest_s = 0;
    for (guint i = 0; i < sampling->rig->gpus->len; i++) {
        SensorLag lag = ((const Gpu *)sampling->rig->gpus->pdata[i])->info.power_lag;
        if (known(sampling->gpus[i].track.last.power_w))
            longest_s = fmax(longest_s, lag.window_s + lag.refresh_s + FINE_STEP_S);
    }
    return longest_s;
}

static void settle(Sampling *sampling, JobOutcome *outcome)
{
    sampling->ended_s = outcome->ended_s;
    sample_meters(sampling);
    double until_s = outcome->ended_s + settling_time_s(sampling);
    for (double now_s; (now_s = clock_now_s()) < until_s;) {
        sample_gpus(sampling, ENERGY_METRICS, FINE_STEP_S);
        SignalEvent event = signals_wait(fmin(now_s + FINE_STEP_S, until_s));
        if (signals_ask_to_stop(event.number))
            outcome->stop_signal = event.number;
    }
    sample_gpus(sampling, ENERGY_METRICS, GPU_PATIENCE_S);
}

static Run *collect(const Sampling *sampling, JobOutcome outcome)
{
    const Rig *rig = sampling->rig;
    Run *run = g_new(Run, 1);
    *run = (Run){outcome, outcome.ended_s - outcome.started_s, g_new(GpuRun, rig->gpus->len),
                 g_new(Energy, rig->meters->all->len), g_new(double, rig->figures->all->len)};
    for (guint i = 0; i < rig->gpus->len; i++)
        run->gpus[i] = watch_finish(&sampling->gpus[i], &outcome,
                                    ((const Gpu *)rig->gpus->pdata[i])->info.power_lag);
    for (guint i = 0; i < rig->meters->all->len; i++) {
        const MeterWatch *watch = &sampling->meters[i];
        run->meters[i] = energy_between(&watch->track, &watch->track, outcome.started_s,
                                        outcome.ended_s, (SensorLag){0});
        run->meters[i].partial |=
            ((const Meter *)rig->meters->all->pdata[i])->resets != watch->resets_before;
    }
    for (guint i = 0; i < rig->figures->all->len; i++)
        run->figures[i] = ((const Figure *)rig->figures->all->pdata[i])->value;
    return run;
}

static bool tap_stream(Figures *figures, int *fd, Tap **tap, GError **error)
{
    if (figures->all->len == 0)
        return true;
    *tap = tap_new(*fd, figures_read_line, figures, error);
    if (*tap)
        *fd = tap_fd(*tap);
    return *tap != NULL;
}

static bool run_job(Sampling *sampling, JobSpec spec, JobOutcome *outcome, GError **error)
{
    Rig *rig = sampling->rig;
    g_autoptr(Tap) out = NULL;
    g_autoptr(Tap) err = NULL;
    figures_forget(rig->figures);
    if (!tap_stream(rig->figures, &spec.stdout_fd, &out, error) ||
        !tap_stream(rig->figures, &spec.stderr_fd, &err, error))
        return false;

    begin_sampling(sampling);
    rig->origins.job_born_s = process_clock_s();
    g_autoptr(Job) job = job_start(&spec, error);
    if (!job)
        return false;
    rig->origins.job = job;
    follow(sampling, job);
    *outcome = job_outcome(job);
    settle(sampling, outcome);
    rig->origins.job = NULL;
    return true;
}

Run *rig_measure(Rig *rig, const JobSpec *spec, GError **error)
{
    signals_capture();
    g_autofree Watch *gpus = g_new(Watch, rig->gpus->len);
    g_autofree MeterWatch *meters = g_new(MeterWatch, rig->meters->all->len);
    Sampling sampling = {rig, gpus, meters, INFINITY};
    JobOutcome outcome;
    return run_job(&sampling, *spec, &outcome, error) ? collect(&sampling, outcome) : NULL;
}
