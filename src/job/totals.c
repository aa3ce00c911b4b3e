#include "job/totals.h"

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
     "the energy counter stuck or disagreed with power, so power was integrated"},
    {"held_late", "the setting took hold only once the job was seen on the GPU"},
    {"unverified",
     "the GPU was not seen under load, so nothing shows at which clock or cap the job ran"},
    {"suspended", "the run was stopped and continued, and its time includes the pause"},
};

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
           mark_if(info->mig, MARK_MIG) |
           mark_if(seen->energy.counter_rejected, MARK_COUNTER_REJECTED);
}

static void add_known(double *sum, double part)
{
    if (known(part))
        *sum = fmax(*sum, 0) + part;
}

static void add_host(Totals *totals, const Run *run, const Meters *meters)
{
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        if (!meter->counted)
            continue;
        add_known(&totals->host_j, run->meters[i].joules);
        add_known(&totals->host_w, run->meters[i].mean_w);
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
    if (seen->how == BY_DEFAULT && best_of_nodes(run) != BY_DEFAULT)
        totals =
            (Totals){NAN, totals.host_j, totals.host_j, NAN, totals.host_w, totals.host_w, NAN, 0};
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
    for (guint i = 0; i < sensors->gpus->len; i++) {
        const GpuUse *use = &usage->gpus[i];
        /* Whether the job used a GPU that cannot be read is unknown too. */
        totals.marks |= mark_if(use->visible && run->gpus[i].lost, MARK_PARTIAL);
        if (!use->used)
            continue;
        totals.marks |= totals_gpu_marks(run, usage, i);
        spread_merge(&clock_mhz, &run->gpus[i].clock_mhz);
        add_known(&totals.gpu_j, run->gpus[i].energy.joules);
        add_known(&totals.gpu_w, run->gpus[i].energy.mean_w);
        bool in_host = sensors->meters->includes_gpus ||
                       ((const Gpu *)sensors->gpus->pdata[i])->info.includes_cpu;
        if (in_host && known(totals.host_j))
            continue;
        add_known(&totals.total_j, run->gpus[i].energy.joules);
        add_known(&totals.total_w, run->gpus[i].energy.mean_w);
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
