#include "sample/channel.h"

#include <unistd.h>

#define LIST_METRICS (METRIC_BIT(METRIC_PROCESSES) | METRIC_BIT(METRIC_BUSY_PROCESSES))

/* One broken sensor looks like a lost GPU if it is read alone, but not beside these. */
#define VITAL_METRICS                                                             \
    (ENERGY_METRICS | METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_GPU_UTIL) | \
     METRIC_BIT(METRIC_CLOCK))

/* Energy is sampled this often when it is watched closely, and this often at the least, so that no
 * counter wraps unseen. */
static const double CLOSE_STEP_S = 0.02, LONGEST_STEP_S = METER_LONGEST_STEP_S / 2;

/* While only the counter is read, power is still read this often. */
static const double POWER_LASTS_S = 0.25;

/* A sample that is later than planned by more than this leaves a gap. */
static const double LATE_S = 0.5;

/* A GPU is slow once a whole reading takes the first time, until an energy sample takes under the
 * second. */
static const double SLOW_READING_S = 0.03, QUICK_PART_S = 0.001;

/* At shorter intervals a slow GPU's tick gets no energy sample of its own. */
static const double TICK_SAMPLE_FROM_S = 0.25;

/* NVIDIA's mean over a second, and its instant power. */
static const SensorLag MEAN_POWER_LAG = {1, 0.1}, INSTANT_POWER_LAG = {0.1, 0.1};
static const double INSTANT_POWER_UNSEEN = 0.75;

/* Its multiples spread the most evenly from 0 to 1. */
static const double GOLDEN_SHARE = 0.618034;

static const double LIST_EVERY_S = 4, LIST_BURST = 8;

void channel_init(Channel *channel, Gpu *gpu, Meters *meters, double list_gap_s)
{
    guint count = gpu ? 1U + gpu->info.has_module : meters->all->len;
    *channel = (Channel){
        .gpu = gpu,
        .meters = meters,
        .asked_s = INFINITY,
        .list = {.processes = g_array_new(FALSE, FALSE, sizeof(GpuProcess)),
                 .local = g_array_new(FALSE, FALSE, sizeof(pid_t)),
                 .count = NAN,
                 .listed_s = -INFINITY,
                 .gap_s = list_gap_s,
                 .credit = LIST_BURST},
        .track_count = count,
        .tracks = g_new(EnergyTrack, count),
        .resets = g_new0(unsigned, count),
        .sampled_s = NAN,
        .energy_wanted_s = INFINITY,
    };
    for (guint i = 0; i < count; i++)
        energy_track_init(&channel->tracks[i]);
    reading_init(&channel->whole);
    reading_init(&channel->part);
    reading_init(&channel->latest);
    if (!gpu)
        return;
    channel->info = gpu->info;
    /* Where the driver does not say how high the cap can go, twice the present one allows for it.
     */
    channel->tracks->sensor.most_w = 2 * gpu->reading.value[METRIC_POWER_CAP];
}

const EnergyTrack *channel_counter_track(const Channel *channel)
{
    return &channel->tracks[channel->track_count - 1];
}

void channel_clear(Channel *channel)
{
    reading_clear(&channel->whole);
    reading_clear(&channel->part);
    reading_clear(&channel->latest);
    g_array_unref(channel->list.processes);
    g_array_unref(channel->list.local);
    g_free(channel->tracks);
    g_free(channel->resets);
}

static void ask(Channel *channel, double now_s, MetricSet metrics)
{
    channel->asked_s = fmin(channel->asked_s, now_s);
    channel->asked |= channel->gpu ? metrics : ENERGY_METRICS;
    if (metric_in(channel->asked, METRIC_BUSY_PROCESSES))
        channel->asked |= METRIC_BIT(METRIC_PROCESSES);
}

void channel_tick(Channel *channel, double now_s, double interval_s)
{
    channel->interval_s = interval_s;
    for (size_t i = 0; i < G_N_ELEMENTS(channel->plan.rates); i++) {
        MetricSet metrics = channel->plan.rates[i].metrics;
        double every_s = channel->plan.rates[i].every_s;
        if (!metrics || now_s < fmin(channel->rate_due_s[i], now_s + every_s) - interval_s / 2)
            continue;
        channel->rate_due_s[i] = now_s + every_s;
        ask(channel, now_s, metrics);
        if (metrics & ENERGY_METRICS && interval_s >= TICK_SAMPLE_FROM_S)
            channel->energy_wanted_s = now_s;
    }
    /* The same point on each GPU, so that one wake-up serves them all. */
    double point = 0.15 + 0.7 * fmod(now_s / interval_s * GOLDEN_SHARE, 1);
    if (channel->plan.samples_between)
        channel->energy_wanted_s = fmin(channel->energy_wanted_s, now_s + point * interval_s);
}

void channel_ask(Channel *channel, double now_s, MetricSet metrics, bool must_list)
{
    ask(channel, now_s, metrics);
    channel->must_list |= must_list && metrics & LIST_METRICS;
    if (metrics & ENERGY_METRICS)
        channel->energy_wanted_s = now_s;
}

void channel_expect_processes(Channel *channel)
{
    channel->list.credit = LIST_BURST;
}

bool channel_is_at_work(const Channel *channel)
{
    return channel->is_reading || isfinite(channel->asked_s);
}

static bool is_watched_closely(const Channel *channel)
{
    return channel->sampled_s < channel->close_until_s;
}

/* A meter of power whose window is short is sampled like a GPU without a counter. */
static double meters_step_s(const Channel *channel)
{
    double step_s = LONGEST_STEP_S;
    for (guint i = 0; i < channel->track_count; i++) {
        const Meter *meter = channel->meters->all->pdata[i];
        if (meter->is_power && meter->group != METERS_NONE && meter->lag.window_s < LATE_S)
            step_s = fmin(step_s, energy_track_step_s(&channel->tracks[i]));
    }
    return step_s;
}

/* How long after the last energy sample another is needed, whatever the ticks bring. */
static double extra_step_s(const Channel *channel)
{
    const EnergyTrack *track = channel->tracks;
    if (!channel->gpu)
        return meters_step_s(channel);
    if (!known(track->last.power_w) && !known(track->last.counter_j))
        return INFINITY;
    if (is_watched_closely(channel))
        return CLOSE_STEP_S;
    double step_s = LONGEST_STEP_S;
    for (guint i = 0; i < channel->track_count && !channel->plan.coarse; i++)
        step_s = fmin(step_s, energy_track_step_s(&channel->tracks[i]));
    return step_s;
}

static double energy_due_s(const Channel *channel)
{
    return min_known(channel->energy_wanted_s, channel->sampled_s + extra_step_s(channel));
}

double channel_due_s(const Channel *channel)
{
    if (channel->is_reading)
        return channel->step_ended_s;
    return fmin(channel->asked_s, energy_due_s(channel));
}

/* The first unread metric, and those that the same call gives. */
static MetricSet next_part(const Channel *channel)
{
    const MetricSet TOGETHER[] = {
        ENERGY_METRICS | METRIC_BIT(METRIC_MODULE_POWER) | METRIC_BIT(METRIC_MODULE_ENERGY),
        METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_MEM_TOTAL),
        METRIC_BIT(METRIC_GPU_UTIL) | METRIC_BIT(METRIC_MEM_UTIL),
        METRIC_BIT(METRIC_SM_ACTIVE) | METRIC_BIT(METRIC_TENSOR_ACTIVE),
        LIST_METRICS,
        channel->gpu->backend->slow,
    };
    MetricSet first = channel->unread & -channel->unread;
    for (size_t i = 0; i < G_N_ELEMENTS(TOGETHER); i++)
        if (TOGETHER[i] & first)
            return TOGETHER[i] & channel->unread;
    return first;
}

static bool list_is_due(const Channel *channel, double now_s)
{
    const ProcessList *list = &channel->list;
    bool shares_need_it = metric_in(channel->wanted, METRIC_BUSY_PROCESSES) &&
                          !channel->gpu->backend->shares_without_list;
    /* Without the memory in use, the signs of change are weak. */
    double every_s = list->sign >= 0 ? LIST_EVERY_S : list->gap_s;
    return channel->must_list || shares_need_it || now_s >= list->listed_s + every_s;
}

static void begin_reading(Channel *channel, double now_s)
{
    channel->is_reading = true;
    channel->wanted = channel->asked;
    channel->unread = channel->wanted & ~LIST_METRICS;
    channel->needs_list = channel->wanted & LIST_METRICS;
    if (channel->needs_list && list_is_due(channel, now_s)) {
        channel->unread = channel->wanted;
        channel->needs_list = channel->must_list = false;
    }
    channel->asked = 0;
    channel->asked_s = INFINITY;
    reading_reset(&channel->whole);
    channel->whole.at_s = now_s;
}

/* The counter alone, if that shows better when it moves on a GPU whose calls are slow. */
static MetricSet extra_metrics(const Channel *channel, double now_s)
{
    const EnergyTrack *track = channel->tracks;
    if (!known(channel_counter_track(channel)->counter.value_j))
        return METRIC_BIT(METRIC_POWER);
    /* A counter that has failed is left to the readings, which it would otherwise hold up. */
    if (channel->is_reading && channel->track_count == 1 && track->counter.faults > 0 &&
        !energy_track_is_on_counter(track) && !is_watched_closely(channel))
        return METRIC_BIT(METRIC_POWER);
    bool needs_power =
        !energy_track_is_on_counter(track) || now_s - track->last.at_s > POWER_LASTS_S;
    if (is_watched_closely(channel) && 2 * channel->call_s > CLOSE_STEP_S && !needs_power)
        return METRIC_BIT(METRIC_ENERGY);
    return ENERGY_METRICS;
}

void channel_plan_step(Channel *channel, double now_s)
{
    bool begins = !channel->is_reading;
    if (begins && channel->asked_s <= now_s)
        begin_reading(channel, now_s);
    /* Two extra samples in a row only near the end, or a slow GPU's reading would not get on. */
    bool is_near_end = is_watched_closely(channel) && isfinite(channel->close_until_s);
    bool interrupts =
        !begins && (!channel->step_sampled || is_near_end) && energy_due_s(channel) <= now_s;
    channel->step_is_extra = !channel->is_reading || interrupts;
    if (channel->step_is_extra)
        channel->step = channel->gpu ? extra_metrics(channel, now_s) : ENERGY_METRICS;
    else
        channel->step = channel->is_slow && channel->gpu ? next_part(channel) : channel->unread;
    channel->step_began_s = now_s;
}

/* A process may give way to one that takes just as much memory. */
static bool has_process_left(const ProcessList *list)
{
    for (guint i = 0; i < list->local->len; i++)
        if (getpgid(g_array_index(list->local, pid_t, i)) < 0)
            return true;
    return false;
}

static void note_local_processes(ProcessList *list, const GArray *processes)
{
    g_array_set_size(list->local, 0);
    for (guint i = 0; i < processes->len; i++) {
        pid_t pid = g_array_index(processes, GpuProcess, i).pid;
        if (pid > 0 && getpgid(pid) >= 0)
            g_array_append_val(list->local, pid);
    }
}

static bool read_gpu(Channel *channel, MetricSet metrics)
{
    Reading *part = &channel->part;
    reading_reset(part);
    if ((metrics & LIST_METRICS) == METRIC_BIT(METRIC_BUSY_PROCESSES)) {
        reading_copy_processes(part->processes, channel->list.processes);
        for (guint i = 0; i < part->processes->len; i++)
            g_array_index(part->processes, GpuProcess, i).util_pct = NAN;
    }
    return gpu_read(channel->gpu, metrics, &channel->part_info, part);
}

void channel_read_step(Channel *channel)
{
    MetricSet step = channel->step;
    if (!channel->gpu) {
        meters_read(channel->meters);
        channel->step_answered = true;
    } else {
        channel->step_answered = read_gpu(channel, step);
        if (channel->part.state == GPU_LOST && step && ~step & VITAL_METRICS)
            channel->step_answered = read_gpu(channel, step | VITAL_METRICS);
        if (metric_in(step, METRIC_PROCESSES))
            note_local_processes(&channel->list, channel->part.processes);
        else if (channel->needs_list)
            channel->process_left = has_process_left(&channel->list);
    }
    /* An earlier sampler's thread is still in the driver. */
    if (!channel->step_answered)
        g_usleep((gulong)(CLOSE_STEP_S * G_USEC_PER_SEC));
    channel->step_ended_s = clock_now_s();
}

/* The longest that the plan lets pass between two ticks that read energy. */
static double planned_tick_s(const Channel *channel)
{
    double step_s = INFINITY;
    for (size_t i = 0; i < G_N_ELEMENTS(channel->plan.rates); i++)
        if (channel->plan.rates[i].metrics & ENERGY_METRICS)
            step_s = fmin(step_s, fmax(channel->plan.rates[i].every_s, channel->interval_s));
    return step_s;
}

static double planned_step_s(const Channel *channel)
{
    return fmin(extra_step_s(channel), planned_tick_s(channel));
}

static double longest_step_s(const Channel *channel, SensorLag lag)
{
    /* The longest part of a reading is the three lists of processes. */
    return fmax(channel->planned_s, planned_step_s(channel)) + lag.window_s + LATE_S +
           4 * channel->call_s;
}

static void add_to_track(const Channel *channel, EnergyTrack *track, const EnergySample *sample)
{
    if (metric_in(channel->step, METRIC_POWER))
        energy_track_add(track, sample);
    else
        energy_track_add_counter(track, sample);
}

/* `sample` is the GPU's own, from the same calls. */
static void add_module_sample(Channel *channel, EnergySample sample)
{
    const Reading *part = &channel->part;
    bool has_mean = channel->info.has_mean_module_power;
    EnergyTrack *track = &channel->tracks[1];
    track->sensor.lag = has_mean ? MEAN_POWER_LAG : INSTANT_POWER_LAG;
    track->sensor.unseen_share = has_mean ? 0 : INSTANT_POWER_UNSEEN;
    sample.power_w = part->value[METRIC_MODULE_POWER];
    sample.mean_w = has_mean ? part->mean_module_power_w : sample.power_w;
    sample.counter_j = part->value[METRIC_MODULE_ENERGY];
    add_to_track(channel, track, &sample);
}

static void add_gpu_sample(Channel *channel)
{
    const Reading *part = &channel->part;
    const GpuInfo *info = &channel->info;
    EnergyTrack *track = channel->tracks;
    track->sensor.lag = info->has_mean_power ? MEAN_POWER_LAG : info->power_lag;
    track->sensor.unseen_share = info->has_mean_power ? 0 : info->power_unseen;
    if (info->most_power_w > 0)
        track->sensor.most_w = info->most_power_w;
    double power_read_s = max_known(part->power_read_s, part->at_s);
    double call_s = fmin(power_read_s - part->at_s, GPU_TIMEOUT_S);
    if (!known(channel->sampled_s))
        channel->call_s = call_s;
    EnergySample sample = {
        .at_s = (part->at_s + power_read_s) / 2,
        .power_w = part->value[METRIC_POWER],
        .mean_w = info->has_mean_power ? part->mean_power_w : part->value[METRIC_POWER],
        .counter_j = part->value[METRIC_ENERGY],
        .counter_from_s = power_read_s,
        .counter_to_s = max_known(part->counter_read_s, power_read_s),
        .longest_step_s = longest_step_s(channel, track->sensor.lag),
    };
    add_to_track(channel, track, &sample);
    if (channel->track_count > 1)
        add_module_sample(channel, sample);
    if (metric_in(channel->step, METRIC_POWER))
        channel->call_s = call_s;
}

/* A meter's counter keeps counting through a read that fails, so such a read is no gap. */
static void add_meter_samples(Channel *channel)
{
    double at_s = channel->step_ended_s;
    for (guint i = 0; i < channel->track_count; i++) {
        const Meter *meter = channel->meters->all->pdata[i];
        if (!known(meter->power_w) && !known(meter->energy_j))
            continue;
        EnergySample sample = {
            at_s, meter->power_w, meter->power_w,       meter->energy_j,
            at_s, at_s,           METER_LONGEST_STEP_S, meter->resets != channel->resets[i]};
        if (meter->is_power)
            sample.longest_step_s = longest_step_s(channel, meter->lag) + GPU_TIMEOUT_S;
        /* A mean over less than the time between samples is taken for the power at that moment. */
        if (meter->lag.window_s >= INSTANT_POWER_LAG.window_s)
            channel->tracks[i].sensor.lag = meter->lag;
        channel->tracks[i].sensor.exact = true;
        energy_track_add(&channel->tracks[i], &sample);
        channel->resets[i] = meter->resets;
    }
}

static void add_energy_sample(Channel *channel)
{
    if (channel->gpu)
        add_gpu_sample(channel);
    else
        add_meter_samples(channel);
    channel->sampled_s = channel->step_began_s;
    channel->planned_s = planned_step_s(channel);
}

static double sign_of(const Reading *reading)
{
    enum { IDLE = -1, BUSY = -2 };
    if (known(reading->value[METRIC_MEM_USED]))
        return sum_known(reading->value[METRIC_MEM_USED], reading->value[METRIC_GTT_USED]);
    return reading->value[METRIC_GPU_UTIL] > 0 ? BUSY : IDLE;
}

static void renew_credit(ProcessList *list, double now_s)
{
    double earned = list->gap_s > 0 ? (now_s - list->credit_s) / list->gap_s : LIST_BURST;
    list->credit = fmin(list->credit + earned, LIST_BURST);
    list->credit_s = now_s;
}

/* Once the rest of a reading is in: which of the list's metrics are still to be read. */
static MetricSet choose_list(Channel *channel)
{
    ProcessList *list = &channel->list;
    bool changed = sign_of(&channel->whole) != list->sign || channel->process_left;
    renew_credit(list, channel->step_ended_s);
    if (channel->whole.state != list->state || (changed && list->credit >= 1))
        return channel->wanted & LIST_METRICS;
    return list->processes->len > 0 ? channel->wanted & METRIC_BIT(METRIC_BUSY_PROCESSES) : 0;
}

static void take_list(Channel *channel, bool is_listing)
{
    ProcessList *list = &channel->list;
    reading_copy_processes(list->processes, channel->part.processes);
    list->is_new = true;
    if (!is_listing)
        return;
    list->count = channel->part.value[METRIC_PROCESSES];
    list->sign = sign_of(&channel->whole);
    list->state = channel->whole.state;
    list->listed_s = channel->whole.at_s;
    renew_credit(list, channel->step_ended_s);
    list->credit = fmax(list->credit - 1, 0);
}

static void take_part(Channel *channel)
{
    const Reading *part = &channel->part;
    Reading *whole = &channel->whole;
    channel->unread &= ~channel->step;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (known(part->value[metric]))
            whole->value[metric] = part->value[metric];
    if (part->state == GPU_LOST) {
        reading_set_lost(whole, part->problem);
        take_list(channel, true);
        channel->unread = 0;
        channel->needs_list = false;
        return;
    }
    whole->state = MAX(whole->state, part->state);
    if (metric_in(channel->step, METRIC_INSTANCES))
        memcpy(whole->instances, part->instances, sizeof whole->instances);
    if (channel->step & LIST_METRICS)
        take_list(channel, metric_in(channel->step, METRIC_PROCESSES));
    if (!channel->unread && channel->needs_list) {
        channel->unread = choose_list(channel);
        channel->needs_list = false;
    }
}

static double count_busy(const GArray *processes)
{
    double count = processes->len ? NAN : 0;
    for (guint i = 0; i < processes->len; i++) {
        double util_pct = g_array_index(processes, GpuProcess, i).util_pct;
        if (known(util_pct))
            count = sum_known(count, util_pct > 0);
    }
    return count;
}

static void end_reading(Channel *channel)
{
    double *value = channel->whole.value;
    if (metric_in(channel->wanted, METRIC_PROCESSES))
        value[METRIC_PROCESSES] = channel->list.count;
    if (metric_in(channel->wanted, METRIC_BUSY_PROCESSES) && known(channel->list.count))
        value[METRIC_BUSY_PROCESSES] = count_busy(channel->list.processes);
    reading_copy(&channel->latest, &channel->whole);
    channel->is_reading = false;
    channel->has_reading = true;
}

/* While extra samples follow a quick sensor, those of the ticks are left out. They would always
 * fall at the same point of a job that keeps time too, and so bias the integral. */
static bool gives_energy_sample(const Channel *channel)
{
    if (!channel->gpu || channel->step_is_extra)
        return true;
    const EnergyTrack *track = channel->tracks;
    bool is_left_out = track->sensor.lag.window_s < LATE_S && !energy_track_is_on_counter(track) &&
                       channel->call_s < CLOSE_STEP_S &&
                       extra_step_s(channel) < planned_tick_s(channel);
    return metric_in(channel->step, METRIC_POWER) && !is_left_out;
}

bool channel_commit_step(Channel *channel)
{
    if (!channel->step_answered)
        return false;
    /* A reading that a hang cut in two is of no one moment. */
    if (channel->is_hung) {
        channel->is_hung = channel->is_reading = false;
        g_array_set_size(channel->list.processes, 0);
        return false;
    }
    if (channel->gpu)
        channel->info = channel->part_info;
    double took_s = channel->step_ended_s - channel->step_began_s;
    if (!channel->is_slow || channel->step & ENERGY_METRICS)
        channel->is_slow = took_s > (channel->is_slow ? QUICK_PART_S : SLOW_READING_S);
    bool has_energy = channel->step_sampled = gives_energy_sample(channel);
    if (has_energy)
        add_energy_sample(channel);
    if ((!channel->gpu || channel->step & ENERGY_METRICS) &&
        channel->energy_wanted_s <= channel->step_began_s)
        channel->energy_wanted_s = INFINITY;
    if (channel->step_is_extra)
        return has_energy;
    if (channel->gpu)
        take_part(channel);
    if (!channel->gpu || !channel->unread)
        end_reading(channel);
    return has_energy;
}

void channel_set_hung(Channel *channel, double now_s)
{
    reading_set_lost(&channel->latest, "its driver does not answer");
    channel->latest.at_s = now_s;
    /* Its last power does not stand for the time since. */
    for (guint i = 0; i < channel->track_count; i++)
        channel->tracks[i].last.longest_step_s = 0;
    channel->is_hung = channel->has_reading = channel->must_list = true;
}
