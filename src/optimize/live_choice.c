#include "optimize/live_choice.h"

#include "optimize/live_segment.h"

/* The baseline gets the share of the time with which the whole job's loss is known this well. */
static const double WANTED_DOUBT = 0.0035, LEAST_BASELINE = 0.03, MOST_BASELINE = 0.22;

/* The counters err by more than that in any case. The clock needs the baseline only for the energy.
 */
static const double ESTIMATE_DOUBT = 0.0065, CLOCK_BASELINE = 0.012;

/* A job whose end is not known is taken to last twice as long as it has, and at least this long. */
static const double LEAST_JOB_S = 200;

/* What is in the account is spent over this share of the job so far, and no setting may cost more
 * than so many times the limit. */
static const double SPENDING_SHARE = 0.1, LEAST_SPENDING_S = 10, MOST_OVER_LIMIT = 2;

/* The share of the limit that is aimed at. The rest is for what no measure shows. */
static const double AIM = 0.96, CLOCK_AIM = 0.99;

/* How much deeper than the deepest that has been measured a setting may be. */
static const double DESCENT = 0.2, GENTLE_DESCENT = 0.04;

/* A choice is tried if with this much luck it gains that share; a spell ends for one that gains the
 * third. */
static const double OPTIMISM = 0.5, SECOND_CHANCE = 1.5, LEAST_PROMISE = 0.005,
                    WORTH_A_CHANGE = 0.015;

/* A setting has no effect if its power is known to this share of its depth, and has not fallen. */
static const double NO_EFFECT_DOUBT = 0.1, PEAK_MARGIN = 1.05;

/* Phases get settings of their own if they last for so many of the shortest spells. */
static const double FOLLOWED_SPELLS = 4;

static double limit_of(const Live *live)
{
    return (live->estimate.in_use == SIGNAL_CLOCK ? CLOCK_AIM : AIM) *
           live->terms.max_slowdown_pct / 100;
}

static unsigned worst_series(const Live *live)
{
    unsigned worst = live->last_report.series;
    for (unsigned i = 0; i < LIVE_MOST_SERIES; i++)
        if (live_cutter_is_active(&live->cutter, i, live->now_s) &&
            live->account.lag_s[i] > live->account.lag_s[worst])
            worst = i;
    return worst;
}

LiveStanding live_standing(const Live *live)
{
    const LiveSegment *segment = &live->segment;
    unsigned series = worst_series(live);
    LiveTotals totals = live_account_totals(&live->account, series, live->terms.idle_w);
    LivePrice price = live_forecast_price(live, segment->phase, segment->choice);
    double exposure_s = segment->span.exposure[LIVE_WORK];
    double open_doubt_s = price.work.doubt * exposure_s;
    double margin_s = segment->phase ? hypot(totals.seen_doubt_s, open_doubt_s)
                                     : totals.seen_doubt_s + open_doubt_s;
    double lost_s = totals.work_s.mean + totals.unseen_s + live->suspect.span.exposure[LIVE_WORK] +
                    (price.work.mean + price.lag[series]) * exposure_s + margin_s;
    double work_s = live->account.spent.amount[LIVE_WORK] + segment->span.amount[LIVE_WORK] +
                    live->suspect.span.amount[LIVE_WORK];
    double balance_s =
        known(limit_of(live)) ? limit_of(live) * (work_s - lost_s) - lost_s : INFINITY;
    return (LiveStanding){balance_s - live_idle_reserve_s(&live->idle), work_s,
                          totals.cautious_pause_price};
}

double live_left_s(const Live *live)
{
    return live->estimate.in_use == SIGNAL_PROGRESS ? live->last_report.left / live->speed : NAN;
}

double live_shortest_spell_s(const Live *live)
{
    return live_cutter_window_s(&live->cutter) + 2 * live_cutter_settle_s(&live->cutter) + 0.5;
}

static double likely_job_s(const Live *live)
{
    double past_s = live->now_s - live->began_s;
    return known(live_left_s(live)) ? past_s + live_left_s(live) : fmax(2 * past_s, LEAST_JOB_S);
}

double live_least_doubt(const Live *live)
{
    return sqrt(1.3 * live->noise.work / (MOST_BASELINE * likely_job_s(live)));
}

double live_longest_spell_s(const Live *live)
{
    double window_s = live_cutter_window_s(&live->cutter), job_s = likely_job_s(live);
    const LivePhase *phase = live->segment.phase;
    double trusted_s = phase ? phase->trusted_s : INFINITY;
    if (live->estimate.in_use == SIGNAL_CLOCK)
        return fmin(live_shortest_spell_s(live) / CLOCK_BASELINE, 0.75 * trusted_s + 3 * window_s);
    double doubt = live->estimate.in_use == SIGNAL_PROGRESS ? WANTED_DOUBT : ESTIMATE_DOUBT;
    double share = 1.3 * live->noise.work / (doubt * doubt * job_s);
    double spell_s = fmin(window_s / fmin(share, MOST_BASELINE) - window_s,
                          live_shortest_spell_s(live) / LEAST_BASELINE);
    return fmin(spell_s, trusted_s / 2 + 3 * window_s);
}

double live_allowance(const Live *live, const LiveStanding *standing)
{
    if (!known(limit_of(live)))
        return INFINITY;
    double over_s = fmax(SPENDING_SHARE * standing->work_s, LEAST_SPENDING_S / live->time_per_work);
    over_s = fmax(over_s, live_longest_spell_s(live) / live->time_per_work);
    double slowdown = limit_of(live) * (1 - live->reserve) + standing->balance_s / over_s;
    return fmin(slowdown, limit_of(live) * MOST_OVER_LIMIT);
}

/* Phases that are too short to follow share one setting, so then each has its weight. */
static double weight_of(const Live *live, const LivePhase *phase)
{
    double dwell_s = live->phases.seconds / live->phases.changes;
    if (dwell_s < FOLLOWED_SPELLS * live_shortest_spell_s(live) && live->phases.changes > 2)
        return phase->exists ? phase->share : 0;
    return phase == live->segment.phase;
}

#define EACH_PHASE(phase, live)                       \
    for (const LivePhase *phase = (live)->phases.all; \
         phase < (live)->phases.all + LIVE_MOST_PHASES; phase++)

static double slowdown_at(const Live *live, const LiveStanding *standing, unsigned choice,
                          double bad_luck)
{
    double slowdown = standing->pause_price * live_depth(live, choice);
    EACH_PHASE(phase, live)
    {
        LiveFigure work = phase->curve[choice].work;
        double weight = weight_of(live, phase);
        slowdown += weight > 0 ? weight * expm1(work.mean + bad_luck * work.doubt) : 0;
    }
    return slowdown;
}

static double objective_at(const Live *live, unsigned choice, double luck)
{
    LiveLoad load = {0, 0, 0, live_account_pace(&live->account).mean};
    double work_s = 0, energy_j = 0;
    EACH_PHASE(phase, live)
    {
        double weight = weight_of(live, phase);
        if (weight == 0)
            continue;
        LiveLevel ratio = phase->curve[choice];
        double work = exp(ratio.work.mean - luck * ratio.work.doubt);
        double baseline_j = weight * exp(phase->level.power.mean);
        load.work_s += weight;
        load.energy_j += baseline_j;
        work_s += weight * work;
        energy_j += baseline_j * work * exp(ratio.power.mean - luck * ratio.power.doubt);
    }
    load.time_s = load.work_s * live->time_per_work;
    return live_objective(&live->terms, &load, work_s, energy_j);
}

/* A server's requests each keep to the limit, as far as can be told. */
static bool is_too_slow_to_serve(const Live *live, const LiveStanding *standing, unsigned choice,
                                 double luck)
{
    return live->time_per_work > 1 / LIVE_PACED_BELOW &&
           is_above(slowdown_at(live, standing, choice, -1 - luck),
                    live->terms.max_slowdown_pct / 100);
}

/* No setting does anything above one that left the power as it was, as a cap may. */
static unsigned first_useless(const Live *live)
{
    const LivePhase *phase = live->segment.phase;
    unsigned first = live->phases.baseline;
    for (unsigned i = 0; i < phase->finding_count; i++) {
        LiveFigure power = phase->findings[i].ratio.power;
        if (power.mean > -LEAST_PROMISE &&
            power.doubt < NO_EFFECT_DOUBT * live_depth(live, phase->findings[i].choice))
            first = MIN(first, phase->findings[i].choice);
    }
    return first;
}

double live_deepest_trial(const Live *live, const LivePhase *phase)
{
    return live_depth(live, live_phase_deepest(&live->phases, phase)) +
           (live->spec.is_gentle ? GENTLE_DESCENT : DESCENT);
}

void live_note_peak(Live *live)
{
    /* A sensor may show only the mean of a load that comes and goes. */
    LiveSpan lately = live_segment_tail(&live->segment).span;
    double peak_w =
        PEAK_MARGIN * live->peak_w * lately.amount[LIVE_TIME] / lately.amount[LIVE_BUSY];
    unsigned choice = 0;
    while (!live_is_baseline(live, choice) && live->phases.settings[choice] < peak_w)
        choice++;
    if (!live->tunes_clock && peak_w > 0 && choice < first_useless(live))
        live_phase_learn(&live->phases, live->segment.phase, choice,
                         (LiveLevel){{0, 0.002}, {0, 0.002}}, live->now_s);
}

static unsigned best_with(const Live *live, const LiveStanding *standing, double luck)
{
    const LivePhases *phases = &live->phases;
    double most = live_allowance(live, standing), least = 1 - LEAST_PROMISE;
    double deepest = fmin(live_deepest_trial(live, live->segment.phase), live->reach);
    double trial_s = live_shortest_spell_s(live) / live->time_per_work;
    unsigned best = phases->baseline;
    bool is_first = true;
    for (unsigned i = first_useless(live); i-- > 0 && standing->balance_s >= 0;) {
        if (!live->allowed[i])
            continue;
        if (live_depth(live, i) > deepest && !is_first)
            break;
        is_first = false;
        if (slowdown_at(live, standing, i, -luck) > most ||
            is_too_slow_to_serve(live, standing, i, luck) ||
            is_above((slowdown_at(live, standing, i, 2) - limit_of(live)) * trial_s,
                     standing->balance_s))
            continue;
        double objective = objective_at(live, i, OPTIMISM + luck);
        best = objective < least ? i : best;
        least = fmin(least, objective);
    }
    return best;
}

unsigned live_choose(const Live *live, const LiveStanding *standing)
{
    unsigned best = best_with(live, standing, 0);
    return live_is_baseline(live, best) ? best_with(live, standing, SECOND_CHANCE) : best;
}

bool live_is_gaining(const Live *live)
{
    return objective_at(live, live->choice, -1) < 1 - LEAST_PROMISE;
}

unsigned live_reconsider(const Live *live, const LiveStanding *standing)
{
    unsigned best = live_choose(live, standing);
    double over = slowdown_at(live, standing, live->choice, -1) - live_allowance(live, standing);
    double gain = objective_at(live, live->choice, 0) - objective_at(live, best, 0);
    bool is_too_slow =
        is_above(over, limit_of(live) / 4) || is_too_slow_to_serve(live, standing, live->choice, 0);
    /* By the clock alone, spells are long and a return costs little. */
    double worth = live->estimate.in_use == SIGNAL_CLOCK ? WORTH_A_CHANGE / 2 : WORTH_A_CHANGE;
    bool is_useless = live->choice >= first_useless(live);
    return is_too_slow || is_useless || gain > worth ? best : live->choice;
}
