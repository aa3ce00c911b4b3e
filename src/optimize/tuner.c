#include "optimize/tuner.h"

#include "optimize/search.h"

/* The share of the objective that a run must be expected to gain. */
#define LEAST_WORTH 0.0001
/* Spare runs go to pairs until the slowdown is expected to be known this well. */
#define WANTED_ERROR 0.002

/* With rent: the least share of the whole cost that is worth confirming, and more of its energy
 * than any job saves without losing speed. */
#define LEAST_COST_SAVED 0.003
#define MOST_FREE_SAVING 0.5

/* As TUNER_OVERRUN_PCT. It is less, since the interval of a busy time is often too wide to refuse.
 */
#define BUSY_OVERRUN_PCT 1.0

enum { LEAST_SEARCH_RUNS = 4 };

/* A bound is trusted at a setting only after so many runs there, which show its scatter. */
enum { RUNS_TO_TRUST = 2 };

struct Tuner {
    Search *search;
    TunerBounds *bounds;
    TunerStandard standard;
    TunerRun warm_up;
    double rent_ratio;
    unsigned runs_left, searched;
    bool any_failed, any_held;
    TunerStep step;
    TunerPairs pairs;
    double winner;
    TunerResult result;
};

static void give_up(Tuner *tuner, TunerReason reason)
{
    tuner->result = tuner_result_without_pairs(reason);
}

/* The pairs with the rent counted as the energy that costs as much. */
static TunerPairs with_rent(const Tuner *tuner)
{
    double rent_w = tuner->rent_ratio * tuner->warm_up.energy_j / tuner->warm_up.time_s;
    TunerPairs costs = tuner->pairs;
    for (unsigned i = 0; i < costs.count; i++)
        costs.runs[i].energy_j += rent_w * costs.runs[i].time_s;
    costs.resolution.energy_j =
        (costs.resolution.energy_j + tuner->rent_ratio * costs.resolution.time_s) /
        (1 + tuner->rent_ratio);
    return costs;
}

static TunerResult judge(const Tuner *tuner)
{
    const TunerPairs *pairs = &tuner->pairs;
    TunerResult result = tuner_pairs_judge(pairs, tuner->winner, tuner->standard);
    if (tuner->rent_ratio > 0) {
        TunerPairs costs = with_rent(tuner);
        TunerResult by_energy = result;
        result = tuner_pairs_judge(&costs, tuner->winner, tuner->standard);
        result.cost_saved_pct = result.energy_saved_pct;
        result.energy_saved_pct = by_energy.energy_saved_pct;
        result.edp_saved_pct = by_energy.edp_saved_pct;
    }
    bool is_too_much = tuner_bounds_any_is_over(tuner->bounds, tuner->winner, pairs->count);
    if (tuner_bounds_is_paced(tuner->bounds)) {
        TunerPairs busy = tuner_bounds_busy_pairs(tuner->bounds, pairs);
        TunerResult by_busy_time = tuner_pairs_judge(&busy, tuner->winner, tuner->standard);
        result.slowdown_pct = by_busy_time.slowdown_pct;
        is_too_much |=
            by_busy_time.reason == TUNER_OVER_LIMIT ||
            is_above(result.slowdown_pct.mean, tuner->standard.max_slowdown_pct + BUSY_OVERRUN_PCT);
    }
    if (is_too_much) {
        result.verdict = TUNER_NO_DIFFERENCE;
        result.reason = TUNER_OVER_LIMIT;
        result.setting = result.break_even_w = NAN;
    }
    return result;
}

/* With rent, a forecast of a faster job at a lower setting is noise, and would outweigh the rest.
 */
static bool may_pay_rent(const Tuner *tuner, double setting)
{
    SearchForecast forecast = search_forecast(tuner->search, setting);
    double saved = 1 - forecast.energy - tuner->rent_ratio * fmax(forecast.time - 1, 0);
    return saved / (1 + tuner->rent_ratio) >= LEAST_COST_SAVED;
}

/* The setting to confirm if the search ended now. */
static double safe_winner(Tuner *tuner)
{
    search_set_floor(tuner->search, tuner_bounds_floor(tuner->bounds).safe);
    double winner = search_winner(tuner->search);
    return tuner->rent_ratio == 0 || may_pay_rent(tuner, winner) ? winner : SEARCH_BASELINE;
}

static void step_through_pairs(Tuner *tuner)
{
    unsigned run = tuner->pairs.count;
    tuner->step.setting = tuner_pairs_is_candidate(run) ? tuner->winner : SEARCH_BASELINE;
    tuner->step.pair = run / 2 + 1;
    if (tuner->step.pair > tuner->step.pairs)
        tuner->result = judge(tuner);
}

/* The number of pairs follows from the search alone. Adding pairs until they prove a saving would
 * find savings that are not there. */
static void begin_pairs(Tuner *tuner)
{
    unsigned most = MIN(tuner->runs_left / 2, TUNER_MOST_PAIRS), pairs = TUNER_LEAST_PAIRS;
    bool failed = tuner->step.role == TUNER_CONFIRM || (tuner->any_failed && !tuner->any_held);
    tuner->winner = safe_winner(tuner);
    if (tuner->winner == SEARCH_BASELINE || most < pairs) {
        give_up(tuner, failed ? TUNER_FAILED : TUNER_NOTHING_PROMISING);
        return;
    }
    while (pairs < most && (search_risk(tuner->search, tuner->winner, pairs) > LEAST_WORTH ||
                            search_noise(tuner->search) * sqrt(2.0 / pairs) > WANTED_ERROR))
        pairs++;
    tuner->pairs.count = 0;
    tuner->step = (TunerStep){.role = TUNER_CONFIRM, .pairs = pairs};
    step_through_pairs(tuner);
}

/* What it would cost the confirmation if the search took the run, and with it a pair. */
static double price_of_run(const Tuner *tuner)
{
    unsigned pairs = tuner->runs_left / 2;
    if (tuner->runs_left % 2)
        return 0;
    double winner = search_winner(tuner->search);
    return search_risk(tuner->search, winner, pairs - 1) -
           search_risk(tuner->search, winner, pairs);
}

/* The setting for the search to measure next; unknown if it should end. */
static double next_probe(Tuner *tuner, bool is_last)
{
    double floor = tuner_bounds_floor(tuner->bounds).hopeful;
    search_set_floor(tuner->search, floor);
    if (!search_has_choice(tuner->search))
        return NAN;
    double winner = search_winner(tuner->search);
    bool is_untrusted = tuner_bounds_apply(tuner->bounds) && winner != SEARCH_BASELINE &&
                        tuner_bounds_runs_at(tuner->bounds, winner) < RUNS_TO_TRUST;
    /* The search knows nothing of the bounds, so it sees no worth in finding where they lie. */
    if (is_untrusted && floor > 0)
        return winner;
    SearchProbe probe = search_probe(tuner->search, is_last);
    if (tuner->searched < LEAST_SEARCH_RUNS)
        return probe.setting;
    if (tuner->rent_ratio > 0 && probe.worth / (1 + tuner->rent_ratio) < LEAST_COST_SAVED &&
        !may_pay_rent(tuner, winner))
        return NAN;
    /* A pair's runs buy the search two. */
    if (probe.worth > fmax(LEAST_WORTH, price_of_run(tuner) / 2))
        return probe.setting;
    return is_untrusted ? winner : NAN;
}

static void step_through_search(Tuner *tuner)
{
    unsigned room =
        MIN(TUNER_MOST_SEARCH_RUNS - tuner->searched, tuner->runs_left - 2 * TUNER_LEAST_PAIRS);
    if (tuner_bounds_mean_is_over(tuner->bounds, SEARCH_BASELINE, G_MAXUINT)) {
        tuner->step.setting = SEARCH_BASELINE;
        if (room == 0 || tuner_bounds_runs_at(tuner->bounds, SEARCH_BASELINE) >= RUNS_TO_TRUST)
            give_up(tuner, TUNER_BASELINE_OVER_LIMIT);
        return;
    }
    double setting = room > 0 ? next_probe(tuner, room == 1) : NAN;
    if (known(setting))
        tuner->step.setting = setting;
    else
        begin_pairs(tuner);
}

/* Whether the winner has just passed a metric's bound, and a safer one can still be confirmed. */
static bool can_retreat(Tuner *tuner)
{
    if (tuner->runs_left < 2 * TUNER_LEAST_PAIRS ||
        !tuner_bounds_any_is_over(tuner->bounds, tuner->winner, 1))
        return false;
    return safe_winner(tuner) > tuner->winner;
}

static bool is_sound(TunerRun run)
{
    return run.time_s > 0 && run.energy_j > 0 && isfinite(run.time_s) && isfinite(run.energy_j);
}

Tuner *tuner_new(const SearchGoal *goal, unsigned max_runs, TunerRun warm_up)
{
    g_assert(max_runs >= TUNER_LEAST_RUNS);
    Tuner *tuner = g_new0(Tuner, 1);
    tuner->search = search_new(goal);
    tuner->bounds = tuner_bounds_new(goal);
    tuner->warm_up = warm_up;
    tuner->rent_ratio = goal->rent_ratio;
    tuner->standard = (TunerStandard){goal->objective, goal->max_slowdown_pct, 0};
    tuner->runs_left = max_runs - 1;
    tuner->step = (TunerStep){.setting = SEARCH_BASELINE, .role = TUNER_SEARCH};
    bool has_hope = search_has_choice(tuner->search) &&
                    MOST_FREE_SAVING / (1 + goal->rent_ratio) >= LEAST_COST_SAVED;
    tuner->result =
        tuner_result_without_pairs(has_hope ? TUNER_UNFINISHED : TUNER_NOTHING_PROMISING);
    if (is_sound(warm_up))
        search_add_warm_up(tuner->search, warm_up.time_s, warm_up.energy_j);
    return tuner;
}

void tuner_free(Tuner *tuner)
{
    search_free(tuner->search);
    tuner_bounds_free(tuner->bounds);
    g_free(tuner);
}

void tuner_add_metric(Tuner *tuner, double max)
{
    tuner_bounds_add_metric(tuner->bounds, max);
}

static bool is_over(const Tuner *tuner)
{
    return tuner->result.reason != TUNER_UNFINISHED;
}

bool tuner_next(const Tuner *tuner, TunerStep *step)
{
    *step = tuner->step;
    return !is_over(tuner);
}

void tuner_note_resolution(Tuner *tuner, TunerRun shares)
{
    TunerRun *coarsest = &tuner->pairs.resolution;
    if (tuner->step.role == TUNER_CONFIRM)
        *coarsest = (TunerRun){max_known(coarsest->time_s, shares.time_s),
                               max_known(coarsest->energy_j, shares.energy_j)};
}

void tuner_note_limit(Tuner *tuner, double limit)
{
    tuner->step.setting = search_limit(tuner->search, limit, tuner->step.setting);
    tuner->winner = search_limit(tuner->search, limit, tuner->winner);
}

void tuner_record(Tuner *tuner, TunerRun run)
{
    tuner_record_with(tuner, run, (TunerReadings){NAN, NULL, NAN});
}

void tuner_record_with(Tuner *tuner, TunerRun run, TunerReadings readings)
{
    if (is_over(tuner) || !is_sound(run)) {
        tuner_fail(tuner);
        return;
    }
    tuner->runs_left--;
    tuner_bounds_add_run(tuner->bounds, tuner->step.setting, run.time_s, readings);
    if (tuner->step.role == TUNER_CONFIRM) {
        tuner->pairs.runs[tuner->pairs.count++] = run;
        if (can_retreat(tuner))
            begin_pairs(tuner);
        else
            step_through_pairs(tuner);
        return;
    }
    tuner->searched++;
    tuner->any_held |= tuner->step.setting != SEARCH_BASELINE;
    search_add(tuner->search, tuner->step.setting, run.time_s, run.energy_j);
    step_through_search(tuner);
}

void tuner_fail(Tuner *tuner)
{
    if (is_over(tuner))
        return;
    if (tuner->step.setting == SEARCH_BASELINE) {
        give_up(tuner, TUNER_FAILED);
        return;
    }
    tuner->runs_left--;
    tuner->any_failed = true;
    search_exclude(tuner->search, tuner->step.setting);
    if (tuner->step.role == TUNER_CONFIRM) {
        begin_pairs(tuner);
    } else {
        tuner->searched++;
        step_through_search(tuner);
    }
}

TunerResult tuner_result(const Tuner *tuner)
{
    return tuner->result;
}

bool tuner_limits_busy_time(const Tuner *tuner)
{
    return tuner_bounds_is_paced(tuner->bounds);
}

double tuner_lowest_setting(const Tuner *tuner)
{
    return tuner_bounds_floor(tuner->bounds).safe;
}

Estimate tuner_metric_at(const Tuner *tuner, size_t metric, double setting)
{
    return tuner_bounds_metric(tuner->bounds, metric, setting,
                               tuner->result.pairs ? tuner->pairs.count : G_MAXUINT);
}

TunerRun tuner_baseline(const Tuner *tuner)
{
    unsigned pairs = tuner->result.pairs;
    TunerRun mean = {0, 0};
    for (unsigned i = 0; i < 2 * pairs; i++) {
        if (tuner_pairs_is_candidate(i))
            continue;
        mean.time_s += tuner->pairs.runs[i].time_s / pairs;
        mean.energy_j += tuner->pairs.runs[i].energy_j / pairs;
    }
    return pairs ? mean : tuner->warm_up;
}
