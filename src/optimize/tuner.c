#include "optimize/tuner.h"

#include "optimize/search.h"

/* The share of the objective that a run must be expected to gain. */
#define LEAST_WORTH 0.0001
/* Spare runs go to pairs until the slowdown is expected to be known this well. */
#define WANTED_ERROR 0.002

enum { LEAST_SEARCH_RUNS = 4 };

struct Tuner {
    Search *search;
    TunerStandard standard;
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

static void step_through_pairs(Tuner *tuner)
{
    unsigned run = tuner->pairs.count;
    tuner->step.setting = tuner_pairs_is_candidate(run) ? tuner->winner : SEARCH_BASELINE;
    tuner->step.pair = run / 2 + 1;
    if (tuner->step.pair > tuner->step.pairs)
        tuner->result = tuner_pairs_judge(&tuner->pairs, tuner->winner, tuner->standard);
}

/* The number of pairs follows from the search alone. Adding pairs until they prove a saving would
 * find savings that are not there. */
static void begin_pairs(Tuner *tuner)
{
    unsigned most = MIN(tuner->runs_left / 2, TUNER_MOST_PAIRS), pairs = TUNER_LEAST_PAIRS;
    bool failed = tuner->step.role == TUNER_CONFIRM || (tuner->any_failed && !tuner->any_held);
    tuner->winner = search_winner(tuner->search);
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

static void step_through_search(Tuner *tuner)
{
    unsigned room =
        MIN(TUNER_MOST_SEARCH_RUNS - tuner->searched, tuner->runs_left - 2 * TUNER_LEAST_PAIRS);
    if (room > 0 && search_has_choice(tuner->search)) {
        SearchProbe probe = search_probe(tuner->search, room == 1);
        /* A pair's runs buy the search two. */
        if (tuner->searched < LEAST_SEARCH_RUNS ||
            probe.worth > fmax(LEAST_WORTH, price_of_run(tuner) / 2)) {
            tuner->step.setting = probe.setting;
            return;
        }
    }
    begin_pairs(tuner);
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
    tuner->standard = (TunerStandard){goal->objective, goal->max_slowdown_pct, 0};
    tuner->runs_left = max_runs - 1;
    tuner->step = (TunerStep){.setting = SEARCH_BASELINE, .role = TUNER_SEARCH};
    tuner->result = tuner_result_without_pairs(
        search_has_choice(tuner->search) ? TUNER_UNFINISHED : TUNER_NOTHING_PROMISING);
    if (is_sound(warm_up))
        search_add_warm_up(tuner->search, warm_up.time_s, warm_up.energy_j);
    return tuner;
}

void tuner_free(Tuner *tuner)
{
    search_free(tuner->search);
    g_free(tuner);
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
    if (is_over(tuner) || !is_sound(run)) {
        tuner_fail(tuner);
        return;
    }
    tuner->runs_left--;
    if (tuner->step.role == TUNER_CONFIRM) {
        tuner->pairs.runs[tuner->pairs.count++] = run;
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
