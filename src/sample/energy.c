#include "sample/energy.h"

/* A counter moves in steps this far apart at most, so one that stands for ten of them is stuck. */
static const double COUNTER_STEP_S = 0.1, STUCK_AFTER_S = 1;

/* Under this, the steps of a counter are too coarse to check it or to prefer it. */
static const double COUNTER_NEEDS_S = 1;

/* Instant power sees a quarter of the time on some GPUs, so a sound counter can differ this much.
 */
static const double AGREEMENT = 0.1;

static const double ROUNDING_S = 1e-3;

typedef struct {
    double seconds, integral_j, counter_j;
} Step;

const char *energy_source_name(EnergySource source)
{
    static const char *const NAMES[] = {NULL, "counter", "power", "counter+power"};
    return NAMES[source];
}

void energy_track_init(EnergyTrack *track, double longest_step_s)
{
    const EnergySample none = {NAN, NAN, NAN};
    *track = (EnergyTrack){
        .longest_step_s = longest_step_s, .first = none, .last = none, .counted = none};
}

/* Some AMD counters have 32 bits, and wrap at 65,536 J. */
static bool cannot_have_wrapped(EnergySample sample, double seconds)
{
    return seconds <= 60 || sample.counter_j > 65536;
}

/* The counter's part of a step is made unknown where it cannot be right. */
static void check_counter(EnergyTrack *track, Step *step)
{
    bool was_stuck = track->still_s > STUCK_AFTER_S;
    if (step->counter_j != 0)
        track->still_s = 0;
    else if (step->integral_j > 0)
        track->still_s += step->seconds;
    bool is_stuck = track->still_s > STUCK_AFTER_S;
    track->counter_faults += step->counter_j < 0 || (is_stuck && !was_stuck);
    if (step->counter_j < 0 || is_stuck || was_stuck)
        step->counter_j = NAN;
}

/* A counter that cannot have wrapped meanwhile has measured a gap that it was read before and
 * after. */
static void span_gap(EnergyTrack *track, EnergySample sample, bool follows)
{
    if (!known(sample.counter_j))
        return;
    double joules = sample.counter_j - track->counted.counter_j;
    double seconds = sample.at_s - track->counted.at_s;
    if (!follows && joules > 0 && cannot_have_wrapped(sample, seconds)) {
        track->spanned_j += joules;
        track->spanned_s += seconds;
    }
    track->counted = sample;
}

static Step take_step(EnergyTrack *track, EnergySample sample)
{
    EnergySample last = track->last;
    track->last = sample;
    if (sample.power_w > track->peak_w)
        track->peak_w = sample.power_w;
    if (!known(last.at_s))
        track->first = sample;
    Step step = {sample.at_s - last.at_s, NAN, NAN};
    bool follows = step.seconds >= 0 && step.seconds <= track->longest_step_s;
    span_gap(track, sample, follows && known(last.counter_j));
    if (!follows)
        return step;

    step.integral_j = (last.power_w + sample.power_w) / 2 * step.seconds;
    step.counter_j = sample.counter_j - last.counter_j;
    check_counter(track, &step);
    if (known(step.integral_j)) {
        track->integral_j += step.integral_j;
        track->integral_s += step.seconds;
    }
    if (known(step.counter_j)) {
        track->counter_j += step.counter_j;
        track->counter_s += step.seconds;
    }
    if (known(step.integral_j + step.counter_j)) {
        track->both.integral_j += step.integral_j;
        track->both.counter_j += step.counter_j;
        track->both.seconds += step.seconds;
        track->both.doubt_j += fabs(sample.power_w - last.power_w) / 2 * step.seconds;
    }
    return step;
}

void energy_track_add(EnergyTrack *track, EnergySample sample)
{
    take_step(track, sample);
}

static bool counter_agrees(const EnergyTrack *track, SensorLag lag)
{
    if (track->both.seconds == 0)
        return track->counter_j > 0;
    double ends_j = track->peak_w * (COUNTER_STEP_S + lag.window_s / 2);
    double allowed_j = AGREEMENT * track->both.integral_j + track->both.doubt_j + ends_j;
    return track->both.counter_j > 0 &&
           fabs(track->both.counter_j - track->both.integral_j) <= allowed_j;
}

static bool spans(const EnergyTrack *track, double covered_s, double start_s, double end_s)
{
    return covered_s > 0 && track->first.at_s <= start_s + ROUNDING_S &&
           track->last.at_s >= end_s - ROUNDING_S &&
           covered_s >= track->last.at_s - track->first.at_s - ROUNDING_S;
}

/* However a sensor smears the job over time, the sum until it has settled holds all of the job.
 * Beside that it holds the steady power from before, for as long as the sensor trails, and the
 * steady power from after, for the rest. Those two are taken out. */
static double without_margins(const EnergyTrack *track, double sum_j, double start_s, double end_s,
                              double trail_s)
{
    double joules = sum_j - track->first.power_w * (start_s - track->first.at_s + trail_s) -
                    track->last.power_w * (track->last.at_s - end_s - trail_s);
    return joules > 0 ? joules : NAN;
}

static double integral_between(const EnergyTrack *at_end, const EnergyTrack *settled,
                               double start_s, double end_s, SensorLag lag)
{
    double joules = NAN, seconds = end_s - start_s;
    if (seconds >= lag.refresh_s && spans(settled, settled->integral_s, start_s, end_s))
        joules = without_margins(settled, settled->integral_j, start_s, end_s,
                                 (lag.window_s + lag.refresh_s) / 2);
    if (known(joules) || at_end->integral_s == 0)
        return joules;
    return at_end->integral_j * fmin(1, seconds / at_end->integral_s);
}

static double counter_between(const EnergyTrack *at_end, const EnergyTrack *settled, double start_s,
                              double end_s)
{
    double joules = NAN, until_end_j = at_end->counter_j + at_end->spanned_j;
    if (spans(settled, settled->counter_s + settled->spanned_s, start_s, end_s))
        joules = without_margins(settled, settled->counter_j + settled->spanned_j, start_s, end_s,
                                 COUNTER_STEP_S / 2);
    return known(joules) || until_end_j == 0 ? joules : until_end_j;
}

Energy energy_between(const EnergyTrack *at_end, const EnergyTrack *settled, double start_s,
                      double end_s, SensorLag lag)
{
    Energy energy = {
        .counter_j = counter_between(at_end, settled, start_s, end_s),
        .integral_j = integral_between(at_end, settled, start_s, end_s, lag),
    };
    double counter_s = at_end->counter_s + at_end->spanned_s;
    bool sound = settled->counter_faults == 0 && counter_agrees(settled, lag);
    bool fine_enough = end_s - start_s >= COUNTER_NEEDS_S;
    bool covers_more = counter_s >= at_end->integral_s - ROUNDING_S;
    bool has_power = known(energy.integral_j),
         has_counter = settled->counter_s + settled->counter_faults > 0;
    energy.counter_rejected = has_power && fine_enough && has_counter && !sound;

    if (known(energy.counter_j) && (!has_power || (sound && fine_enough && covers_more)))
        energy.source = ENERGY_COUNTER;
    else if (has_power)
        energy.source = ENERGY_INTEGRAL;
    bool counted = energy.source == ENERGY_COUNTER;
    double covered_s = counted ? counter_s : at_end->integral_s;
    energy.joules = counted ? energy.counter_j : energy.integral_j;
    energy.partial = !known(energy.joules) || !spans(at_end, covered_s, start_s, end_s);
    energy.mean_w =
        energy.joules / (energy.partial ? fmin(covered_s, end_s - start_s) : end_s - start_s);
    return energy;
}

void energy_tally_init(EnergyTally *tally, double longest_step_s)
{
    *tally = (EnergyTally){.joules = NAN};
    energy_track_init(&tally->track, longest_step_s);
}

static void tally_count(EnergyTally *tally, double joules, EnergySource source)
{
    tally->joules += joules;
    tally->source |= source;
}

void energy_tally_add(EnergyTally *tally, EnergySample sample)
{
    const EnergyTrack *track = &tally->track;
    Step step = take_step(&tally->track, sample);
    if (!known(tally->joules) && (known(sample.power_w) || known(sample.counter_j)))
        tally->joules = 0;

    bool checked = track->both.seconds >= COUNTER_NEEDS_S / 2 || !known(step.integral_j);
    bool agrees = checked && counter_agrees(track, (SensorLag){0});
    tally->proven |=
        agrees && step.seconds < COUNTER_NEEDS_S / 2 && track->both.seconds >= COUNTER_NEEDS_S;
    tally->proven &= track->still_s <= STUCK_AFTER_S;
    bool sound = known(step.counter_j) &&
                 (agrees || (tally->proven && cannot_have_wrapped(sample, step.seconds)));
    /* Between samples that are closer than its steps, it is joined only as it moves. */
    if (sound &&
        (tally->on_counter || !known(step.integral_j) || step.seconds >= COUNTER_NEEDS_S / 2)) {
        tally_count(tally, step.counter_j, ENERGY_COUNTER);
        tally->unseen_j =
            (step.counter_j > 0 ? 0 : tally->unseen_j) + MAX(step.integral_j - step.counter_j, 0);
        tally->on_counter = true;
        return;
    }
    if (known(step.integral_j))
        tally_count(tally, tally->unseen_j + step.integral_j, ENERGY_INTEGRAL);
    else if (known(step.seconds) && step.counter_j != 0)
        tally->partial = true;
    tally->unseen_j = 0;
    tally->on_counter = sound && step.counter_j > 0;
}
