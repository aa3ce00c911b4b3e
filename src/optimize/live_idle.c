#include "optimize/live_idle.h"

#include "optimize/live_choice.h"

/* Since the last work: when the baseline is set, from when its power is measured, and when the
 * clock is lowered. */
static const double BASELINE_AFTER_S = 8, MEASURE_AFTER_S = 10, LOWER_AFTER_S = 12;

/* Work that begins runs at the low clock until it has been noticed, and the baseline has acted. */
static const double WAKING_S = 1;

/* A driver's utilisation shows work this long after it has begun. */
static const double UNNOTICED_S = 0.3;

/* Utilisation is in whole percent, and the counters are finer. */
static const double LEAST_ACTIVITY = 0.0005;

/* Further down, the voltage no longer falls. */
static const double MOST_DEPTH = 0.5;

/* A lower clock is given up if after this long it has saved less than this share of the power. */
static const double JUDGE_AFTER_S = 20, LEAST_GAIN = 0.02;

double live_idle_reserve_s(const LiveIdle *idle)
{
    return idle->has_lowered && !idle->is_useless ? WAKING_S * MOST_DEPTH : 0;
}

/* What the account can afford, or else what would keep any work within the limit. */
static unsigned choose(const Live *live, double idle_s)
{
    double limit = live->terms.max_slowdown_pct / 100;
    double earned_s = live_cutter_is_batch(&live->cutter) ? limit * idle_s : 0;
    double affordable =
        (live_standing(live).balance_s + live_idle_reserve_s(&live->idle) + earned_s) / WAKING_S;
    double most = min_known(fmax(affordable, limit / (1 + limit)), MOST_DEPTH);
    unsigned choice = 0;
    while (!live_is_baseline(live, choice) &&
           (!live->allowed[choice] || live_depth(live, choice) > most))
        choice++;
    return choice;
}

static void credit(Live *live, const LiveSample *sample, double saved_j)
{
    LiveIdle *idle = &live->idle;
    double idle_s = sample->at_s - idle->since_s;
    live->account.idle_saved_j += known(saved_j) ? saved_j : 0;
    double mean_w = (sample->energy_j - idle->from_j) / (sample->at_s - idle->from_s);
    bool is_deep = live_depth(live, idle->choice) > MOST_DEPTH / 2;
    idle->is_useless |=
        is_deep && idle_s > JUDGE_AFTER_S && mean_w > (1 - LEAST_GAIN) * idle->baseline_w;
}

bool live_idle_is_low(const LiveIdle *idle)
{
    return idle->is_lowered || idle->waking_depth > 0;
}

static bool shows_work(const Live *live, const LiveSample *sample)
{
    bool is_active = sample->busy > 0 || live->estimate.heard_s > live->idle.last_s - 1;
    for (const GpuActivity *gpu = sample->gpus; gpu < sample->gpus + LIVE_MOST_GPUS; gpu++)
        is_active |= is_above(gpu->math, LEAST_ACTIVITY);
    return is_active;
}

static void charge_waking(Live *live, const LiveSample *sample, bool has_work)
{
    LiveIdle *idle = &live->idle;
    if (idle->is_lowered && has_work)
        idle->waking_depth = live_depth(live, idle->choice);
    if (idle->is_lowered || !sample->has_acted)
        idle->low_s = sample->at_s;
    else if (sample->at_s > idle->low_s + UNNOTICED_S)
        idle->waking_depth = 0;
    double share = live_cutter_is_batch(&live->cutter) ? sample->busy > 0 : sample->busy;
    live->account.woken_s += idle->waking_depth * share * (sample->at_s - idle->last_s);
}

bool live_idle_sample(Live *live, const LiveSample *sample, unsigned *choice)
{
    LiveIdle *idle = &live->idle;
    bool has_work = shows_work(live, sample);
    charge_waking(live, sample, has_work);
    double last_s = idle->last_s, last_j = idle->last_j;
    idle->last_s = sample->at_s;
    idle->last_j = sample->energy_j;
    if (has_work || idle->since_s == 0 || sample->must_wait || sample->is_over_bound) {
        idle->since_s = sample->at_s;
        idle->from_s = 0;
        idle->is_lowered = false;
    }
    double idle_s = sample->at_s - idle->since_s;
    if (idle_s < BASELINE_AFTER_S || idle->is_useless || !live->tunes_clock || live->spec.is_gentle)
        return false;
    if (idle->is_lowered) {
        credit(live, sample,
               idle->baseline_w * (sample->at_s - last_s) - (sample->energy_j - last_j));
    } else if (idle_s > LOWER_AFTER_S && idle->from_s > 0 && sample->at_s > idle->from_s) {
        idle->baseline_w = (sample->energy_j - idle->from_j) / (sample->at_s - idle->from_s);
        idle->choice = choose(live, idle_s);
        idle->is_lowered = idle->has_lowered = true;
    } else if (idle_s > MEASURE_AFTER_S && idle->from_s == 0) {
        idle->from_s = sample->at_s;
        idle->from_j = sample->energy_j;
    }
    *choice = idle->is_lowered ? idle->choice : live->phases.baseline;
    return true;
}
