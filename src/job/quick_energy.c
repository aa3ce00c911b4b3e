#include "job/quick_energy.h"

#include "device/domain.h"

/* A power sensor that sees a part of the time can miss a load that keeps step with it, so a sound
 * counter is preferred. It is read this long ago, between two of its steps, unless those are slow.
 */
static const double COUNTER_LAG_S = 0.14, SLOWEST_STEP_S = 0.25;

enum { KEPT_STEPS = 16, REMEMBERED_STEPS = 200, STEPS_TO_KNOW_PERIOD = 4 };

typedef struct {
    struct {
        double at_s, joules;
    } steps[KEPT_STEPS];
    unsigned count; /* since it was last out of use */
    double period_s, seen_s;
    struct {
        double value_j, shortest_s;
        unsigned count;
    } moves; /* of the counter, however slow */
    bool has_total, was_on_counter;
    double total_j; /* by the source that was last used */
} Follower;

struct QuickEnergy {
    Follower *gpus, *meters;
    double joules;
};

QuickEnergy *quick_energy_new(const SensorSet *sensors)
{
    QuickEnergy *energy = g_new(QuickEnergy, 1);
    *energy = (QuickEnergy){g_new0(Follower, sensors->gpus->len),
                            g_new0(Follower, sensors->meters->all->len), 0};
    return energy;
}

void quick_energy_free(QuickEnergy *energy)
{
    g_free(energy->gpus);
    g_free(energy->meters);
    g_free(energy);
}

/* The number of periods to the last move that fits between the two times, or comes nearest. */
static double count_periods(double period_s, double earliest_s, double latest_s)
{
    double periods = floor(latest_s / period_s);
    bool next_is_nearer = (periods + 1) * period_s - latest_s < earliest_s - periods * period_s;
    return fmax(periods + next_is_nearer, 1);
}

/* The counter's rhythm tells when it moved far better than the readings on either side do. */
static void note_step(Follower *follower, const EnergyTrack *track)
{
    double earliest_s = track->counter.earliest_s, latest_s = track->counter.latest_s;
    double last_s = follower->steps[(follower->count - 1) % KEPT_STEPS].at_s, periods = 1;
    if (follower->count > STEPS_TO_KNOW_PERIOD) {
        periods = count_periods(follower->period_s, earliest_s - last_s, latest_s - last_s);
        earliest_s = fmax(earliest_s, latest_s - follower->period_s);
    }
    double at_s = (earliest_s + latest_s) / 2, gap_s = at_s - follower->seen_s;
    follower->seen_s = at_s;
    if (follower->count > 0) {
        /* By the whole gap, so that an error in one reading cancels in the next. */
        follower->period_s += (gap_s - periods * follower->period_s) /
                              fmax(MIN(follower->count, REMEMBERED_STEPS), periods);
        at_s = CLAMP(last_s + periods * follower->period_s, earliest_s, latest_s);
    }
    follower->steps[follower->count % KEPT_STEPS].at_s = at_s;
    follower->steps[follower->count++ % KEPT_STEPS].joules = track->counter.value_j;
}

static double counter_at(const Follower *follower, double at_s)
{
    unsigned late = follower->count - 1;
    while (late > 1 && follower->count - late < KEPT_STEPS - 1 &&
           follower->steps[(late - 1) % KEPT_STEPS].at_s > at_s)
        late--;
    typeof(*follower->steps) from = follower->steps[(late - 1) % KEPT_STEPS],
                             to = follower->steps[late % KEPT_STEPS];
    return from.joules + (to.joules - from.joules) * (at_s - from.at_s) / (to.at_s - from.at_s);
}

static double power_integral_j(const EnergyTrack *track, double now_s)
{
    if (track->integral.integrated_s > 0)
        return track->quick_j + track->last.power_w * (now_s - track->last.at_s);
    return known(track->last.counter_j) ? track->best.joules : NAN;
}

static bool has_quick_counter(const EnergyTrack *track)
{
    return !track->sensor.exact && energy_track_is_on_counter(track) &&
           track->counter.step_s < SLOWEST_STEP_S;
}

/* Gives the energy since the last call. */
static double follow(Follower *follower, const EnergyTrack *track, double now_s)
{
    if (!has_quick_counter(track))
        follower->count = 0;
    else if (follower->count == 0 ||
             track->counter.value_j != follower->steps[(follower->count - 1) % KEPT_STEPS].joules)
        note_step(follower, track);
    bool is_on_counter = follower->count > 2;
    double total_j = is_on_counter ? counter_at(follower, now_s - COUNTER_LAG_S)
                                   : power_integral_j(track, now_s);
    bool goes_on = follower->has_total && is_on_counter == follower->was_on_counter;
    double step_j = goes_on ? total_j - follower->total_j : 0 * total_j;
    follower->has_total = known(total_j);
    follower->was_on_counter = is_on_counter;
    follower->total_j = total_j;
    return step_j;
}

/* Unknown at first. One long step may be that of a stall, or of the time before the run. */
static double counter_period_s(Follower *follower, const EnergyTrack *track)
{
    typeof(follower->moves) *moves = &follower->moves;
    if (track->counter.step_s > 0 && track->counter.value_j != moves->value_j) {
        moves->value_j = track->counter.value_j;
        moves->shortest_s =
            fmin(moves->count++ ? moves->shortest_s : INFINITY, track->counter.step_s);
    }
    return moves->count >= STEPS_TO_KNOW_PERIOD ? moves->shortest_s : NAN;
}

static double watts_of(const EnergyTrack *track)
{
    return known(track->last.power_w) ? track->last.power_w : track->counter.watts;
}

QuickTotal quick_energy_add(QuickEnergy *energy, const Snapshot *snapshot, const GPtrArray *gpus,
                            MeterGroup group, double now_s)
{
    QuickTotal total = {0, 0, 0};
    double step_j = 0;
    for (guint i = 0; i < snapshot->gpu_count; i++) {
        const GpuSnapshot *seen = &snapshot->gpus[i];
        bool counts = false;
        for (guint k = 0; k < gpus->len; k++)
            counts |= domain_sensor_gpu(gpus->pdata[k]) == seen->gpu;
        const EnergyTrack *track =
            group == METERS_GPU_MODULES ? &seen->module.track : &seen->state.track;
        /* Every GPU, so that its counter's rhythm is known by the time that it counts. */
        double its_j = follow(&energy->gpus[i], track, now_s);
        if (!counts)
            continue;
        SensorLag lag = seen->gpu->info.power_lag;
        lag.refresh_s = max_known(lag.refresh_s, counter_period_s(&energy->gpus[i], track));
        step_j += its_j;
        total.watts += watts_of(track);
        total.lag_s =
            fmax(total.lag_s, energy->gpus[i].was_on_counter ? COUNTER_LAG_S
                                                             : (lag.window_s + lag.refresh_s) / 2);
    }
    for (guint i = 0; group != METERS_NONE && i < snapshot->meters->all->len; i++) {
        if (((const Meter *)snapshot->meters->all->pdata[i])->group != group)
            continue;
        step_j += follow(&energy->meters[i], &snapshot->meter_states[i].track, now_s);
        total.watts += watts_of(&snapshot->meter_states[i].track);
    }
    energy->joules = sum_known(energy->joules, step_j);
    total.joules = known(step_j) ? energy->joules : NAN;
    return total;
}
