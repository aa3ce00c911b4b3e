#include "job/record.h"

/* A run must span this many of a sensor's steps. */
enum { ENOUGH_STEPS = 10 };

const struct MarkInfo MARKS[MARK_COUNT] = {
    {"partial",
     "a GPU or meter could not be read for some or all of the time, so energy may be missing"},
    {"shared", "someone else computed on the GPU, and the figures include their work"},
    {"unknown_process", "who else was on the GPU is not known: a process could not be traced, as "
                        "under Docker, or none can be listed"},
    {"thermal", "the GPU was slowed by heat"},
    {"too_short", "the run is too short for the sensors, so its energy is a rough figure"},
    {"mig", "the energy is the whole card's, which is shared with its other MIG instances"},
    {"counter_rejected",
     "the energy counter stuck, jumped or disagreed with power, so power was integrated there"},
    {"held_late", "the setting took hold only once the job was seen on the GPU"},
    {"unverified",
     "the GPU was not seen under load, so nothing shows at which clock or cap the job ran"},
    {"suspended", "the run was stopped and continued, and its time includes the pause"},
    {"rough",
     "the power sensor could not follow the load, and there was no sound energy counter, so "
     "energy may be off by more than 3%"},
};

static const double FIRST_TRACE_STEP_S = 0.2;

static void blend(PowerTrace *trace, unsigned step, float mean_w, unsigned samples)
{
    while (trace->length <= step) {
        trace->mean_w[trace->length] = NAN;
        trace->samples[trace->length++] = 0;
    }
    if (samples == 0)
        return;
    float so_far_w = trace->samples[step] ? trace->mean_w[step] : 0;
    trace->samples[step] += samples;
    trace->mean_w[step] =
        so_far_w + (mean_w - so_far_w) * (float)samples / (float)trace->samples[step];
}

void power_trace_add(PowerTrace *trace, double at_s, double power_w, bool follows)
{
    trace->step_s = MAX(trace->step_s, FIRST_TRACE_STEP_S);
    while (at_s >= trace->step_s * TRACE_STEPS) {
        PowerTrace fine = *trace;
        *trace = (PowerTrace){.step_s = 2 * fine.step_s};
        for (unsigned i = 0; i < fine.length; i++)
            blend(trace, i / 2, fine.mean_w[i], fine.samples[i]);
    }
    unsigned last = (unsigned)(at_s / trace->step_s);
    unsigned first = follows ? MIN(trace->length, last) : last;
    for (unsigned step = first; step <= last; step++)
        blend(trace, step, (float)power_w, 1);
}

Run *run_new(const SensorSet *sensors)
{
    Run *run = g_new0(Run, 1);
    run->nodes = g_array_new(FALSE, FALSE, sizeof(NodeRun));
    run->gpus = g_new(GpuRun, sensors->gpus->len);
    run->meters = g_new(Energy, sensors->meters->all->len);
    run->metrics = g_new0(double, sensors->metrics->all->len);
    return run;
}

void run_free(Run *run)
{
    g_free(run->gpus);
    g_free(run->meters);
    g_free(run->metrics);
    for (guint i = 0; i < run->nodes->len; i++) {
        g_free(g_array_index(run->nodes, NodeRun, i).name);
        g_array_unref(g_array_index(run->nodes, NodeRun, i).used);
        g_array_unref(g_array_index(run->nodes, NodeRun, i).unused);
    }
    g_array_unref(run->nodes);
    g_free(run->stderr_tail);
    g_free(run->not_held);
    g_free(run);
}

bool run_is_whole(const Run *run)
{
    return run->outcome.status == 0 && !run->outcome.stop_signal && !run->timed_out;
}

void usage_init(Usage *usage, const SensorSet *sensors)
{
    *usage = (Usage){sensors, g_new0(GpuUse, sensors->gpus->len), BY_DEFAULT};
    for (guint i = 0; i < sensors->gpus->len; i++)
        usage->gpus[i].visible = g_ptr_array_find(sensors->visible, sensors->gpus->pdata[i], NULL);
}

void usage_clear(Usage *usage)
{
    g_free(usage->gpus);
}

void usage_add(Usage *usage, const Run *run)
{
    for (guint i = 0; i < usage->sensors->gpus->len; i++)
        usage->gpus[i].evidence |= run->gpus[i].evidence;
    usage->how = attribution_decide(usage->gpus, usage->sensors->gpus->len);
}

static Mark mark_if(bool condition, Mark mark)
{
    return condition ? mark : 0;
}

Mark totals_gpu_marks(const Run *run, const Usage *usage, guint gpu)
{
    const GpuInfo *info = &((const Gpu *)usage->sensors->gpus->pdata[gpu])->info;
    const GpuRun *seen = &run->gpus[gpu];
    bool too_short = run->time_s * run->executions < ENOUGH_STEPS * info->power_lag.refresh_s;
    return mark_if(seen->energy.partial && !info->in_package, MARK_PARTIAL) |
           mark_if(attribution_is_shared(seen->evidence, usage->how), MARK_SHARED) |
           mark_if(attribution_is_doubtful(seen->evidence, usage->how), MARK_UNKNOWN_PROCESS) |
           mark_if(seen->hot, MARK_THERMAL) | mark_if(too_short, MARK_TOO_SHORT) |
           mark_if(seen->energy.rough && !too_short, MARK_ROUGH) | mark_if(info->mig, MARK_MIG) |
           mark_if(seen->energy.counter_rejected, MARK_COUNTER_REJECTED);
}

static void add_known(double *sum, double part)
{
    *sum = sum_known(*sum, part);
}

static void add_host(Totals *totals, const Run *run, const Meters *meters)
{
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        if (!meter->counted)
            continue;
        add_known(&totals->host_j, run->meters[i].joules);
        add_known(&totals->host_w, run->meters[i].mean_w);
        /* A meter that lags has shown only a part of the run's last moments. */
        double lag_s = (meter->lag.window_s + meter->lag.refresh_s) / run->executions;
        add_known(&totals->host_error_j, run->meters[i].error_j + run->meters[i].mean_w * lag_s);
        double step_s = fmax(meter->lag.window_s, meter->lag.refresh_s);
        totals->marks |=
            mark_if(run->meters[i].partial || meters->incomplete, MARK_PARTIAL) |
            mark_if(run->time_s * run->executions < ENOUGH_STEPS * step_s, MARK_TOO_SHORT);
    }
}

static Attribution best_of_nodes(const Run *run)
{
    Attribution how = BY_DEFAULT;
    for (guint i = 0; i < run->nodes->len; i++)
        how = MIN(how, g_array_index(run->nodes, NodeRun, i).how);
    return how;
}

Attribution totals_attribution(const Run *run, const Usage *usage)
{
    return run->nodes->len ? best_of_nodes(run) : usage->how;
}

Totals totals_of_node(const Run *run, guint node)
{
    const NodeRun *seen = &g_array_index(run->nodes, NodeRun, node);
    Totals totals = seen->totals;
    if (seen->how == BY_DEFAULT && best_of_nodes(run) != BY_DEFAULT) {
        totals = TOTALS_UNKNOWN;
        totals.total_j = totals.host_j = seen->totals.host_j;
        totals.total_w = totals.host_w = seen->totals.host_w;
        totals.error_j = totals.host_error_j = seen->totals.host_error_j;
    }
    totals.marks |= mark_if(!seen->answered || seen->interrupted, MARK_PARTIAL);
    return totals;
}

static void add_nodes(Totals *totals, const Run *run, Spread *clock_mhz)
{
    guint metered = 0;
    for (guint i = 0; i < run->nodes->len; i++) {
        Totals node = totals_of_node(run, i);
        add_known(&totals->gpu_j, node.gpu_j);
        add_known(&totals->host_j, node.host_j);
        add_known(&totals->total_j, node.total_j);
        add_known(&totals->gpu_w, node.gpu_w);
        add_known(&totals->host_w, node.host_w);
        add_known(&totals->total_w, node.total_w);
        add_known(&totals->gpu_error_j, node.gpu_error_j);
        add_known(&totals->host_error_j, node.host_error_j);
        add_known(&totals->error_j, node.error_j);
        spread_add(clock_mhz, node.clock_mhz);
        totals->marks |= node.marks;
        metered += known(node.host_j);
    }
    totals->marks |= mark_if(metered > 0 && metered < run->nodes->len, MARK_PARTIAL);
}

Totals totals_of(const Run *run, const Usage *usage)
{
    const SensorSet *sensors = usage->sensors;
    Totals totals = TOTALS_UNKNOWN;
    totals.marks = run->marks | mark_if(run->outcome.suspended, MARK_SUSPENDED);
    Spread clock_mhz = {0};
    add_host(&totals, run, sensors->meters);
    totals.total_j = totals.host_j;
    totals.total_w = totals.host_w;
    totals.error_j = totals.host_error_j;
    for (guint i = 0; i < sensors->gpus->len; i++) {
        const GpuUse *use = &usage->gpus[i];
        /* Whether the job used a GPU that cannot be read is unknown too. */
        totals.marks |= mark_if(use->visible && run->gpus[i].lost, MARK_PARTIAL);
        if (!use->used)
            continue;
        totals.marks |= totals_gpu_marks(run, usage, i);
        spread_merge(&clock_mhz, &run->gpus[i].clock_mhz);
        add_known(&totals.gpu_j, run->gpus[i].energy.joules);
        add_known(&totals.gpu_error_j, run->gpus[i].energy.error_j);
        add_known(&totals.gpu_w, run->gpus[i].energy.mean_w);
        bool in_host = sensors->meters->includes_gpus ||
                       ((const Gpu *)sensors->gpus->pdata[i])->info.includes_cpu;
        if (in_host && known(totals.host_j))
            continue;
        add_known(&totals.total_j, run->gpus[i].energy.joules);
        add_known(&totals.total_w, run->gpus[i].energy.mean_w);
        add_known(&totals.error_j, run->gpus[i].energy.error_j);
    }
    add_nodes(&totals, run, &clock_mhz);
    totals.clock_mhz = spread_mean(&clock_mhz);
    return totals;
}

Label totals_coverage(const Run *run, const Usage *usage)
{
    for (guint i = 0; i < run->nodes->len; i++)
        if (*g_array_index(run->nodes, NodeRun, i).covers.text)
            return g_array_index(run->nodes, NodeRun, i).covers;
    const Meters *meters = usage->sensors->meters;
    Totals totals = totals_of(run, usage);
    bool gpu = known(totals.gpu_j), host = known(totals.host_j);
    if (host && gpu && !meters->includes_gpus)
        return units_label("GPU, %s", meters->covers);
    return units_label("%s", host ? meters->covers : gpu ? "GPU" : "");
}
