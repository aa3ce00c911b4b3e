#include "experiment/live_gpus.h"

#include "base/clock.h"
#include "device/domain.h"
#include "experiment/live_nodes.h"
#include "job/host_energy.h"
#include "job/quick_energy.h"

static const double CHECK_SHARING_EVERY_S = 1;

/* A GPU that was busy from the start has not shown its idle power, which is no more than this share
 * of the highest. */
static const double MOST_IDLE_SHARE = 0.5;

enum { SAMPLES_AT_REST = 3 };

typedef struct {
    bool is_taken;
    GpuActivity activity; /* as last known */
    double lowest_w, highest_w, busy_s;
    Spread resting_w;   /* between bursts of work, when its clock and power may stay up */
    double highest_mhz; /* before it was first changed */
} Watched;

struct LiveGpus {
    Experiment *experiment;
    LiveNodes *nodes; /* if the GPUs are theirs */
    Usage usage;
    Watched *watched; /* for each of the sensor set's GPUs */
    GPtrArray *taken; /* of Gpu */
    MeterGroup group; /* a meter of the whole machine is too slow for windows of a second */
    QuickEnergy *energy;
    double watched_s, wanted_s, checked_s, busy_s;
    Spread host_w;
    bool has_steered;
};

LiveGpus *live_gpus_new(Experiment *experiment)
{
    const SensorSet *sensors = experiment->sensors;
    LiveGpus *gpus = g_new(LiveGpus, 1);
    *gpus = (LiveGpus){.experiment = experiment,
                       .nodes = experiment->nodes ? live_nodes_new(experiment->nodes) : NULL,
                       .watched = g_new(Watched, sensors->gpus->len),
                       .taken = g_ptr_array_new(),
                       .group = METERS_NONE,
                       .energy = quick_energy_new(sensors),
                       .watched_s = NAN,
                       .wanted_s = NAN};
    for (guint i = 0; i < sensors->gpus->len; i++)
        gpus->watched[i] =
            (Watched){false, {NAN, NAN, NAN, NAN, NAN, NAN}, NAN, NAN, 0, .highest_mhz = NAN};
    usage_init(&gpus->usage, sensors);
    return gpus;
}

void live_gpus_free(LiveGpus *gpus)
{
    g_clear_pointer(&gpus->nodes, live_nodes_free);
    usage_clear(&gpus->usage);
    quick_energy_free(gpus->energy);
    g_ptr_array_unref(gpus->taken);
    g_free(gpus->watched);
    g_free(gpus);
}

Run *live_gpus_measure(LiveGpus *gpus, const RunSpec *spec, GError **error)
{
    SensorSet *sensors = gpus->experiment->sensors;
    if (gpus->nodes)
        return live_nodes_measure(gpus->nodes, sensors, spec, &gpus->usage, error);
    return run_measure(sensors, spec, error);
}

/* Whether the job may be on the GPUs that it can see, though nothing shows it. One node of several
 * may have no part in it. */
static bool may_be_unseen(const LiveGpus *gpus)
{
    bool is_busy = false;
    for (guint i = 0; i < gpus->experiment->sensors->gpus->len; i++)
        is_busy |= gpus->usage.gpus[i].visible && gpus->watched[i].busy_s > 0;
    return is_busy || !gpus->experiment->is_part;
}

static void find_job(LiveGpus *gpus, const Accumulator *so_far)
{
    guint count = gpus->experiment->sensors->gpus->len;
    for (guint i = 0; i < count; i++)
        gpus->usage.gpus[i].evidence = so_far->gpus[i].run.evidence;
    gpus->usage.how = attribution_decide(gpus->usage.gpus, count);
}

static bool take_newcomers(LiveGpus *gpus, double now_s, GError **error)
{
    const SensorSet *sensors = gpus->experiment->sensors;
    Usage *usage = &gpus->usage;
    gpus->wanted_s = min_known(gpus->wanted_s, now_s);
    if (usage->how == BY_DEFAULT &&
        (now_s < gpus->wanted_s + SESSION_REACH_TOP_WITHIN_S || !may_be_unseen(gpus)))
        return true;
    bool has_newcomer = false;
    for (guint i = 0; i < sensors->gpus->len; i++) {
        has_newcomer |= usage->gpus[i].used && !gpus->watched[i].is_taken;
        gpus->watched[i].is_taken |= usage->gpus[i].used;
    }
    if (!has_newcomer)
        return true;
    if (!session_adopt(gpus->experiment->session, usage, false, error))
        return false;
    g_ptr_array_unref(gpus->taken);
    gpus->taken = session_gpus(gpus->experiment->session);
    gpus->group = host_energy_quick_group(sensors, gpus->taken);
    return true;
}

static void update(double *last, double value)
{
    *last = known(value) ? value : *last;
}

static void note_activity(GpuActivity *activity, const double *value)
{
    double math_pct = value[METRIC_FP32_ACTIVE];
    for (const Metric *pipe =
             (Metric[]){METRIC_FP64_ACTIVE, METRIC_FP16_ACTIVE, METRIC_TENSOR_ACTIVE, METRIC_COUNT};
         *pipe != METRIC_COUNT; pipe++)
        math_pct += max_known(value[*pipe], 0);
    update(&activity->busy, value[METRIC_GPU_UTIL] / 100);
    update(&activity->memory, value[METRIC_MEM_UTIL] / 100);
    update(&activity->dram, value[METRIC_DRAM_ACTIVE] / 100);
    update(&activity->math, math_pct / 100);
    update(&activity->clock_mhz, value[METRIC_CLOCK]);
    update(&activity->power_w, value[METRIC_POWER]);
}

void live_reading_note_activity(LiveReading *reading, unsigned place, const GpuActivity *activity)
{
    GpuActivity *least = &reading->gpus[place % LIVE_MOST_GPUS];
    if (least->busy == 0)
        *least = *activity;
    else if (activity->busy > 0)
        *least = (GpuActivity){
            fmax(least->busy, activity->busy),           fmin(least->memory, activity->memory),
            fmin(least->dram, activity->dram),           fmin(least->math, activity->math),
            fmin(least->clock_mhz, activity->clock_mhz), fmax(least->power_w, activity->power_w)};
}

static void note_reading(LiveGpus *gpus, guint i, const Accumulator *so_far, double step_s)
{
    const Gpu *gpu = gpus->experiment->sensors->gpus->pdata[i];
    const double *value = gpu->reading.value;
    Watched *watched = &gpus->watched[i];
    note_activity(&watched->activity, value);
    watched->lowest_w = min_known(min_known(watched->lowest_w, value[METRIC_POWER]),
                                  so_far->gpus[i].start.last.power_w);
    watched->highest_w = max_known(watched->highest_w, value[METRIC_POWER]);
    watched->busy_s += is_below(100 * watched->activity.busy, READING_BUSY_PCT) ? 0 : step_s;
    if (value[METRIC_GPU_UTIL] == 0 && watched->busy_s > 0)
        spread_add(&watched->resting_w, value[METRIC_POWER]);
    if (!gpus->has_steered && watched->busy_s > 0)
        watched->highest_mhz = max_known(watched->highest_mhz, value[METRIC_CLOCK]);
}

/* Samples that keep step with the job's bursts may all fall between them. */
static double load_mhz_of(const LiveGpus *gpus, guint i, const Accumulator *so_far)
{
    const Spread *busy = &so_far->gpus[i].run.clock_mhz;
    return busy->count > 0 ? spread_max(busy) : gpus->watched[i].highest_mhz;
}

static double idle_w_of(const Watched *watched)
{
    if (watched->resting_w.count >= SAMPLES_AT_REST)
        return spread_mean(&watched->resting_w);
    if (watched->busy_s == 0)
        return watched->lowest_w;
    return fmin(watched->lowest_w, MOST_IDLE_SHARE * watched->highest_w);
}

static void sum_up(LiveGpus *gpus, const Accumulator *so_far, LiveReading *reading)
{
    const GPtrArray *all = gpus->experiment->sensors->gpus;
    double gpus_w = 0;
    for (guint i = 0; i < all->len; i++) {
        const Watched *watched = &gpus->watched[i];
        const Gpu *gpu = all->pdata[i];
        if (g_ptr_array_find(gpus->taken, gpu, NULL) && domain_sensor_gpu(gpu) == gpu) {
            gpus_w = sum_known(gpus_w, gpu->reading.value[METRIC_POWER]);
            reading->idle_w = sum_known(reading->idle_w, idle_w_of(watched));
        }
        if (!watched->is_taken && !(so_far->gpus[i].run.evidence & SEEN_JOB))
            continue;
        GpuActivity activity = watched->activity;
        double busy = activity.busy = min_known(activity.busy, 1);
        if (busy >= reading->busy && known(gpu->reading.value[METRIC_CLOCK]))
            reading->clock_mhz = gpu->reading.value[METRIC_CLOCK];
        reading->busy = fmax(reading->busy, busy);
        if (watched->is_taken)
            live_reading_note_activity(reading, reading->count, &activity);
        reading->count += watched->is_taken;
        reading->working += watched->is_taken && watched->busy_s > CLOCK_WORKED_S;
        if (watched->is_taken && watched->busy_s > 0)
            reading->load_mhz = max_known(reading->load_mhz, load_mhz_of(gpus, i, so_far));
    }
    /* The host draws about as much whether or not the GPUs work. */
    spread_add(&gpus->host_w, reading->count > 0 ? fmax(reading->power_w - gpus_w, 0) : NAN);
    reading->idle_w = sum_known(reading->idle_w, spread_mean(&gpus->host_w));
}

static bool check_unshared(LiveGpus *gpus, const Accumulator *so_far, double now_s, GError **error)
{
    if (!gpus->has_steered || now_s < gpus->checked_s + CHECK_SHARING_EVERY_S)
        return true;
    gpus->checked_s = now_s;
    g_autoptr(Run) run = run_so_far(so_far);
    return experiment_check_unshared(gpus->experiment, run, &gpus->usage, error);
}

bool live_gpus_watch(LiveGpus *gpus, const Accumulator *so_far, bool may_take, LiveReading *reading,
                     GError **error)
{
    if (gpus->nodes)
        return live_nodes_watch(gpus->nodes, may_take, reading, error);
    ControlSession *session = gpus->experiment->session;
    double now_s = clock_now_s(), step_s = max_known(now_s - gpus->watched_s, 0);
    gpus->watched_s = now_s;
    find_job(gpus, so_far);
    if ((may_take && !take_newcomers(gpus, now_s, error)) ||
        !session_watch(session, so_far, error) || !check_unshared(gpus, so_far, now_s, error))
        return false;
    for (guint i = 0; i < so_far->snapshot->gpu_count; i++)
        note_reading(gpus, i, so_far, step_s);
    QuickTotal total =
        quick_energy_add(gpus->energy, so_far->snapshot, gpus->taken, gpus->group, now_s);
    const GpuControl *doubted = session_in_doubt(session, KNOB_CLOCK);
    guint place = 0;
    if (doubted)
        g_ptr_array_find(gpus->experiment->sensors->gpus, doubted->gpu, &place);
    *reading = (LiveReading){.energy_j = total.joules,
                             .lag_s = total.lag_s,
                             .power_w = total.watts,
                             .clock_mhz = NAN,
                             .load_mhz = NAN,
                             .is_seen = gpus->usage.how != BY_DEFAULT,
                             .has_acted = session_has_acted(session),
                             .awaits_top = doubted && gpus->watched[place].busy_s <
                                                          SESSION_REACH_TOP_WITHIN_S};
    sum_up(gpus, so_far, reading);
    reading->busy_s = gpus->busy_s += step_s * reading->busy;
    return true;
}

bool live_gpus_steer(LiveGpus *gpus, const Settings *settings, GError **error)
{
    gpus->has_steered = true;
    if (!gpus->nodes)
        return session_steer(gpus->experiment->session, settings, error);
    live_nodes_steer(gpus->nodes, settings);
    return true;
}

bool live_gpus_judge(const LiveGpus *gpus, char **complaint)
{
    if (gpus->nodes)
        return live_nodes_judge(gpus->nodes, complaint);
    bool can_judge = session_can_judge(gpus->experiment->session);
    *complaint = can_judge ? session_complaint(gpus->experiment->session) : NULL;
    return can_judge;
}

double live_gpus_clock_limit(const LiveGpus *gpus)
{
    if (gpus->nodes)
        return live_nodes_clock_limit(gpus->nodes);
    return session_clock_limit(gpus->experiment->session);
}

Usage *live_gpus_usage(LiveGpus *gpus)
{
    return &gpus->usage;
}

Label live_gpus_coverage(const LiveGpus *gpus)
{
    if (gpus->nodes)
        return live_nodes_coverage(gpus->nodes);
    return totals_coverage_with(&gpus->usage, gpus->group);
}

double live_gpus_energy_j(const LiveGpus *gpus, const Run *run)
{
    if (gpus->nodes)
        return live_nodes_energy_j(gpus->nodes, run);
    return totals_with(run, &gpus->usage, gpus->group).total_j;
}
