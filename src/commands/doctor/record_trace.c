#include "commands/doctor/record_trace.h"

#include "commands/doctor/record_nvml.h"

#include <string.h>

static const double FAST_STEP_S = 0.002, STEP_S = 0.02, METRIC_STEP_S = 0.25;

/* A list of processes holds the driver's lock for milliseconds, so few rows have a new one. */
enum { ROWS_PER_LIST = 4 };

#define TRACED_METRICS (METRICS_BASIC | METRIC_RANGE(METRIC_SM_ACTIVE, METRIC_INTEGER_ACTIVE))

struct Trace {
    Gpu *gpu;
    GPtrArray *nvml_calls;
    Meters *meters;
    double began_s;

    /* The thread's own. */
    Reading reading;
    GpuInfo info;
    MetricRow last;
    unsigned metric_rows;

    GMutex lock;
    GCond changed;
    bool is_stopped, has_ended;
    double busy_since_s;
    guint track_count;
    Track *tracks;
};

static void keep_row(Trace *trace, GArray *rows, const void *row)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&trace->lock);
    if (!trace->is_stopped)
        g_array_append_vals(rows, row, 1);
}

static EnergyRow begin_energy_row(void)
{
    EnergyRow row = {.at_s = clock_now_s()};
    for (Sensor sensor = 0; sensor < SENSOR_COUNT; sensor++)
        row.value[sensor] = NAN;
    return row;
}

static void read_gpu(Trace *trace, MetricSet wanted)
{
    reading_reset(&trace->reading);
    if (!gpu_read(trace->gpu, wanted, &trace->info, &trace->reading))
        reading_set_lost(&trace->reading, "it does not answer");
}

static void follow_metrics(Trace *trace)
{
    MetricRow *row = &trace->last;
    bool lists = trace->metric_rows++ % ROWS_PER_LIST == 0;
    row->at_s = clock_now_s();
    read_gpu(trace, lists ? TRACED_METRICS : TRACED_METRICS & ~METRIC_BIT(METRIC_PROCESSES));
    row->state = trace->reading.state;
    memcpy(row->value, trace->reading.value, sizeof row->value);
    if (lists)
        row->has_compute_process = false;
    for (guint i = 0; i < trace->reading.processes->len; i++)
        row->has_compute_process |= g_array_index(trace->reading.processes, GpuProcess, i).computes;
    keep_row(trace, trace->tracks[0].metrics, row);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&trace->lock);
    double util_pct = row->value[METRIC_GPU_UTIL];
    if (known(util_pct))
        trace->busy_since_s =
            util_pct >= TRACE_BUSY_PCT ? min_known(trace->busy_since_s, row->at_s) : INFINITY;
}

static void follow_gpu(Trace *trace)
{
    if (trace->metric_rows == 0 || clock_now_s() >= trace->last.at_s + METRIC_STEP_S)
        follow_metrics(trace);
    EnergyRow row = begin_energy_row();
    if (!trace->nvml_calls) {
        read_gpu(trace, METRIC_BIT(METRIC_POWER) | METRIC_BIT(METRIC_ENERGY));
        row.value[SENSOR_COUNTER] = trace->reading.value[METRIC_ENERGY];
        row.value[SENSOR_POWER] = trace->reading.value[METRIC_POWER];
    } else if (trace->last.state != GPU_ASLEEP) {
        record_nvml_read_energy(trace->nvml_calls, &row);
    }
    row.took_s = clock_now_s() - row.at_s;
    keep_row(trace, trace->tracks[0].energy, &row);
}

static void follow_meters(Trace *trace)
{
    EnergyRow row = begin_energy_row();
    meters_read(trace->meters);
    row.took_s = clock_now_s() - row.at_s;
    for (guint i = 0; i < trace->track_count; i++) {
        const Meter *meter = trace->meters->all->pdata[i];
        row.value[SENSOR_COUNTER] = meter->energy_j;
        row.value[SENSOR_POWER] = meter->power_w;
        keep_row(trace, trace->tracks[i].energy, &row);
    }
}

/* With the lock held. Gives the flag, once it is set or the time has passed. */
static bool await_flag(Trace *trace, const bool *flag, double seconds)
{
    gint64 until_us = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    while (!*flag && g_cond_wait_until(&trace->changed, &trace->lock, until_us))
        continue;
    return *flag;
}

static void follow(void *data)
{
    Trace *trace = data;
    for (bool is_over = false; !is_over;) {
        (trace->gpu ? follow_gpu : follow_meters)(trace);
        double age_s = clock_now_s() - trace->began_s;
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&trace->lock);
        is_over =
            age_s > TRACE_LONGEST_S ||
            await_flag(trace, &trace->is_stopped, age_s < TRACE_FAST_S ? FAST_STEP_S : STEP_S);
        trace->has_ended = is_over;
        g_cond_broadcast(&trace->changed);
    }
}

static Trace *start(Trace settings)
{
    Trace *trace = g_new(Trace, 1);
    *trace = settings;
    trace->began_s = clock_now_s();
    trace->busy_since_s = NAN;
    reading_init(&trace->reading);
    g_mutex_init(&trace->lock);
    g_cond_init(&trace->changed);
    trace->tracks = g_new(Track, trace->track_count);
    for (guint i = 0; i < trace->track_count; i++)
        trace->tracks[i] = (Track){g_array_new(FALSE, FALSE, sizeof(EnergyRow)),
                                   g_array_new(FALSE, FALSE, sizeof(MetricRow))};
    if (trace->track_count == 0 || !worker_pool_spawn(follow, trace))
        trace->has_ended = true;
    return trace;
}

Trace *trace_gpu(Gpu *gpu, GPtrArray *nvml_calls)
{
    if (nvml_calls)
        g_ptr_array_ref(nvml_calls);
    return start((Trace){gpu, nvml_calls, .track_count = 1});
}

Trace *trace_meters(Meters *meters)
{
    return start((Trace){.meters = meters, .track_count = meters->all->len});
}

double trace_busy_for_s(Trace *trace)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&trace->lock);
    return known(trace->busy_since_s) ? fmax(clock_now_s() - trace->busy_since_s, 0) : NAN;
}

bool trace_stop(Trace *trace)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&trace->lock);
    trace->is_stopped = true;
    g_cond_broadcast(&trace->changed);
    return await_flag(trace, &trace->has_ended, GPU_TIMEOUT_S);
}

const Track *trace_track(const Trace *trace, guint index)
{
    return &trace->tracks[index];
}

void trace_free(Trace *trace)
{
    g_mutex_lock(&trace->lock);
    bool has_ended = trace->has_ended;
    g_mutex_unlock(&trace->lock);
    if (!has_ended)
        return;
    for (guint i = 0; i < trace->track_count; i++) {
        g_array_unref(trace->tracks[i].energy);
        g_array_unref(trace->tracks[i].metrics);
    }
    if (trace->nvml_calls)
        g_ptr_array_unref(trace->nvml_calls);
    reading_clear(&trace->reading);
    g_mutex_clear(&trace->lock);
    g_cond_clear(&trace->changed);
    g_free(trace->tracks);
    g_free(trace);
}
