#include "optimize/live_round.h"

/* How well a window's ends are known; and its mean power, as a share that is always there and the
 * time's worth that a sensor's steps can move. */
static const double PROGRESS_RESOLUTION_S = 0.0005, POWER_RESOLUTION = 0.001,
                    POWER_RESOLUTION_S = 0.001;

/* The share of the objective that a window must be expected to gain. The job's length is unknown,
 * so this is sparing; a long job gets a finer round later. */
#define LEAST_WORTH 0.0005
/* Pairs are added while more than this share of it is at risk from an unproven saving. */
#define MOST_RISK 0.005
/* A job may see many rounds, and without this margin one would at last find a saving by chance. */
#define LEAST_SAVED_PCT 0.75

enum { LEAST_PROBES = 2, MOST_PAIRS = 6 };

double live_difference(TunerRun a, TunerRun b)
{
    return fmax(fabs(log(a.time_s / b.time_s)), fabs(log(a.energy_j / b.energy_j)));
}

/* The nearest window of the baseline before or after window `i`; NULL if there is none yet. */
static const LiveWindow *baseline_beside(const LiveRound *round, unsigned i, int direction)
{
    for (int k = (int)i + direction; k >= 0 && k < (int)round->count; k += direction)
        if (round->seen[k].setting == SEARCH_BASELINE)
            return &round->seen[k].window;
    return NULL;
}

static double ratio_to_line(double value, double before, double after, double share)
{
    return value / (before + (after - before) * share);
}

/* Each window is taken relative to the line between the baselines on either side of it. Since a
 * new baseline moves that line, the search is told everything afresh. */
static void teach(const LiveRound *round)
{
    search_forget(round->search);
    search_add(round->search, SEARCH_BASELINE, 1, 1);
    for (unsigned i = 0; i < MIN(round->findings.count, LIVE_MOST_FINDINGS); i++)
        search_add(round->search, round->findings.found[i].setting,
                   round->findings.found[i].ratio.time_s, round->findings.found[i].ratio.energy_j);
    for (unsigned i = 1; i < round->count; i++) {
        const LiveProbe *probe = &round->seen[i];
        const LiveWindow *before = baseline_beside(round, i, -1);
        const LiveWindow *after = baseline_beside(round, i, 1);
        TunerRun unit = probe->window.unit;
        if (probe->setting == SEARCH_BASELINE) {
            /* On the line it is 1 by definition. Its move from the last one shows the noise. */
            double time = sqrt(unit.time_s / before->unit.time_s);
            double energy = sqrt(unit.energy_j / before->unit.energy_j);
            search_add(round->search, SEARCH_BASELINE, time, energy);
            search_add(round->search, SEARCH_BASELINE, 1 / time, 1 / energy);
            continue;
        }
        TunerRun from = before->unit, to = after ? after->unit : from;
        double share = after ? (probe->window.middle_s - before->middle_s) /
                                   (after->middle_s - before->middle_s)
                             : 0;
        search_add(round->search, probe->setting,
                   ratio_to_line(unit.time_s, from.time_s, to.time_s, share),
                   ratio_to_line(unit.energy_j, from.energy_j, to.energy_j, share));
    }
}

static void begin_pairs(LiveRound *round)
{
    round->winner = round->setting = search_winner(round->search);
    if (round->winner == SEARCH_BASELINE) {
        bool all_rejected = round->probes > 0 && round->count == 1;
        round->state = LIVE_ROUND_JUDGED;
        round->result =
            tuner_result_without_pairs(all_rejected ? TUNER_FAILED : TUNER_NOTHING_PROMISING);
        return;
    }
    round->state = LIVE_ROUND_CONFIRMING;
    round->wanted_pairs = TUNER_LEAST_PAIRS;
    while (round->wanted_pairs < MOST_PAIRS &&
           search_risk(round->search, round->winner, round->wanted_pairs) > MOST_RISK)
        round->wanted_pairs++;
}

static void step_through_search(LiveRound *round)
{
    teach(round);
    unsigned unbracketed = 0;
    while (round->seen[round->count - 1 - unbracketed].setting != SEARCH_BASELINE)
        unbracketed++;
    round->setting = SEARCH_BASELINE;
    if (unbracketed < LIVE_PROBES_A_BRACKET && round->probes < LIVE_MOST_PROBES) {
        SearchProbe probe = search_probe(round->search, round->probes + 1 == LIVE_MOST_PROBES);
        if (round->probes < LEAST_PROBES || probe.worth > LEAST_WORTH)
            round->setting = probe.setting;
        /* Two baselines in a row would bracket nothing. */
        if (round->setting == SEARCH_BASELINE && probe.worth > LEAST_WORTH && unbracketed == 0)
            round->setting = search_winner(round->search);
    }
    if (round->setting == SEARCH_BASELINE && unbracketed == 0)
        begin_pairs(round);
}

void live_round_begin(LiveRound *round, Search *search, const SearchGoal *goal, double tolerance,
                      const LiveWindow *baseline)
{
    *round = (LiveRound){
        .state = LIVE_ROUND_SEARCHING,
        .result = tuner_result_without_pairs(TUNER_UNFINISHED),
        .search = search,
        .standard = {goal->objective, goal->max_slowdown_pct, LEAST_SAVED_PCT},
        .tolerance = tolerance,
        .seen = {{SEARCH_BASELINE, *baseline}},
        .count = 1,
        .findings = round->findings,
    };
    step_through_search(round);
}

static void disturb(LiveRound *round)
{
    round->state = LIVE_ROUND_DISTURBED;
    round->findings.count = 0;
}

static void judge(LiveRound *round)
{
    round->state = LIVE_ROUND_JUDGED;
    round->result = tuner_pairs_judge(&round->pairs, round->winner, round->standard);
    unsigned slot = round->findings.count++ % LIVE_MOST_FINDINGS;
    round->findings.found[slot].setting = round->winner;
    round->findings.found[slot].ratio = (TunerRun){1 + round->result.slowdown_pct.mean / 100,
                                                   1 - round->result.energy_saved_pct.mean / 100};
}

static void add_to_search(LiveRound *round, const LiveWindow *window)
{
    const LiveWindow *before = baseline_beside(round, round->count, -1);
    if (round->setting != SEARCH_BASELINE) {
        round->probes++;
    } else if (live_difference(window->unit, before->unit) > round->tolerance) {
        disturb(round);
        return;
    }
    round->seen[round->count++] = (LiveProbe){round->setting, *window};
    step_through_search(round);
}

static void add_to_pairs(LiveRound *round, const LiveWindow *window)
{
    TunerPairs *pairs = &round->pairs;
    unsigned run = pairs->count++;
    pairs->runs[run] = window->unit;
    double time_share = PROGRESS_RESOLUTION_S / window->seconds;
    double energy_share = time_share + POWER_RESOLUTION + POWER_RESOLUTION_S / window->seconds;
    pairs->resolution = (TunerRun){fmax(pairs->resolution.time_s, time_share),
                                   fmax(pairs->resolution.energy_j, energy_share)};
    if (run >= 2) {
        unsigned last_alike = run % 2 ? run - 3 : run - 1;
        if (live_difference(window->unit, pairs->runs[last_alike]) > round->tolerance) {
            disturb(round);
            return;
        }
    }
    round->setting = tuner_pairs_is_candidate(pairs->count) ? round->winner : SEARCH_BASELINE;
    if (pairs->count == 2 * round->wanted_pairs)
        judge(round);
}

void live_round_skip(LiveRound *round)
{
    round->probes++;
    step_through_search(round);
}

void live_round_add(LiveRound *round, const LiveWindow *window)
{
    if (round->state == LIVE_ROUND_SEARCHING)
        add_to_search(round, window);
    else
        add_to_pairs(round, window);
}
