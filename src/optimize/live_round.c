#include "optimize/live_round.h"

/* Reports this close to the first of them came in one write. Only the last tells the truth. */
#define BURST_S 0.005
/* A pause shows only beside other stretches, so a window has a few unless it is this long. */
#define LONG_WINDOW_S 120.0
/* Settling for less than this share of a stretch is not worth the loss of that stretch. */
#define SLIGHT_SHARE 0.02
/* A stretch that takes this many times what its work should is a pause. */
#define PAUSE_FACTOR 1.5
/* Beyond this the steps of a sensor no longer matter, and the ends give the exact mean. */
#define EXACT_FROM_S 30.0

/* A counter that stands still for longer was stuck, not waiting for its refresh. */
#define LONGEST_REFRESH_S 2.0

enum { LEAST_STRETCHES = 6, LEAST_READINGS = 3, REMEMBERED_REFRESHES = 1000 };

void live_cutter_init(LiveCutter *cutter, double least_s)
{
    *cutter = (LiveCutter){
        .least_s = least_s,
        .steady_s = -INFINITY,
        .sensor = {.energy_j = NAN, .seen_s = NAN},
        .burst.at_s = NAN,
        .reported = NAN,
        .fallen = NAN,
        .stride = 1,
        .mark_s = NAN,
        .began_s = NAN,
    };
}

static void open_window(LiveCutter *cutter)
{
    cutter->began_s = cutter->mark_s;
    cutter->units = cutter->stretches = 0;
    cutter->slowest.seconds = 0;
    cutter->slowest.units = 1;
    cutter->slope = (LiveSlope){0};
}

void live_cutter_restart(LiveCutter *cutter, double now_s, double settle_s)
{
    cutter->steady_s = now_s + settle_s;
    cutter->settled = false;
    open_window(cutter);
}

static void slope_add(LiveSlope *slope, double at_s, double energy_j)
{
    if (slope->count++ == 0) {
        slope->origin_s = at_s;
        slope->origin_j = energy_j;
    }
    double s = at_s - slope->origin_s, j = energy_j - slope->origin_j;
    slope->s += s;
    slope->j += j;
    slope->ss += s * s;
    slope->sj += s * j;
}

static double mean_power_w(const LiveCutter *cutter)
{
    const LiveSlope *slope = &cutter->slope;
    double span_s = cutter->sensor.taken_s - slope->origin_s;
    if (slope->count < LEAST_READINGS || span_s < (cutter->mark_s - cutter->began_s) / 2)
        return NAN;
    if (span_s > EXACT_FROM_S)
        return (cutter->sensor.energy_j - slope->origin_j) / span_s;
    return (slope->count * slope->sj - slope->s * slope->j) /
           (slope->count * slope->ss - slope->s * slope->s);
}

/* A counter that stood still at the last poll was refreshed at some time since. Its rhythm tells
 * when, far better than the poll does, and a window of a few refreshes needs that. */
static void date_refresh(LiveSensor *sensor, double now_s)
{
    double gap_s = now_s - sensor->seen_s;
    if (!(sensor->polled_s > sensor->seen_s) || gap_s > LONGEST_REFRESH_S) {
        sensor->taken_s = now_s;
        return;
    }
    /* A refresh that the polls missed is no sign of a slower sensor. */
    double periods =
        sensor->refreshes > LEAST_READINGS ? fmax(round(gap_s / sensor->period_s), 1) : 1;
    sensor->refreshes = MIN(sensor->refreshes + 1, REMEMBERED_REFRESHES);
    sensor->period_s += (gap_s / periods - sensor->period_s) / sensor->refreshes;
    sensor->taken_s = CLAMP(sensor->taken_s + periods * sensor->period_s, sensor->polled_s, now_s);
}

void live_cutter_energy(LiveCutter *cutter, double now_s, double energy_j)
{
    LiveSensor *sensor = &cutter->sensor;
    if (!known(energy_j))
        return;
    if (energy_j < sensor->energy_j)
        cutter->slope = (LiveSlope){0};
    if (energy_j != sensor->energy_j) {
        date_refresh(sensor, now_s);
        sensor->energy_j = energy_j;
        sensor->seen_s = now_s;
        slope_add(&cutter->slope, sensor->taken_s, energy_j);
    }
    sensor->polled_s = now_s;
}

/* A count that falls has begun a new epoch, and is taken to have moved as far as last time. Only
 * the next count tells that from a line that mentions an earlier step. */
static double units_reported(LiveCutter *cutter, double count)
{
    double units = 0;
    if (known(cutter->fallen) && count <= cutter->reported) {
        units = cutter->stride;
        cutter->reported = cutter->fallen;
    }
    cutter->fallen = count < cutter->reported ? count : NAN;
    if (known(cutter->fallen))
        return units;
    if (count > cutter->reported)
        cutter->stride = count - cutter->reported;
    cutter->reported = count;
    return units + cutter->stride;
}

void live_cutter_progress(LiveCutter *cutter, double now_s, double count)
{
    if (!isfinite(count) || count == (known(cutter->fallen) ? cutter->fallen : cutter->reported))
        return;
    double units = units_reported(cutter, count);
    if (units == 0)
        return;
    if (!known(cutter->burst.at_s)) {
        cutter->burst.began_s = now_s;
        cutter->burst.units = 0;
    }
    cutter->burst.at_s = now_s;
    cutter->burst.units += units;
}

static LiveWindow close_window(LiveCutter *cutter)
{
    double seconds = cutter->mark_s - cutter->began_s, unit_s = seconds / cutter->units;
    LiveWindow window = {
        .unit = {unit_s, unit_s * mean_power_w(cutter)},
        .middle_s = cutter->began_s + seconds / 2,
        .seconds = seconds,
    };
    if (cutter->stretches > 1) {
        double due_s = (seconds - cutter->slowest.seconds) * cutter->slowest.units /
                       (cutter->units - cutter->slowest.units);
        if (cutter->slowest.seconds > PAUSE_FACTOR * due_s)
            window.pause_s = cutter->slowest.seconds - due_s;
    }
    window.stretch_s = (seconds - window.pause_s) / cutter->stretches;
    open_window(cutter);
    return window;
}

bool live_cutter_advance(LiveCutter *cutter, double now_s, LiveWindow *window)
{
    if (!known(cutter->burst.at_s) || now_s - cutter->burst.began_s < BURST_S)
        return false;
    double seconds = cutter->burst.at_s - cutter->mark_s, units = cutter->burst.units;
    if (cutter->steady_s - cutter->began_s < SLIGHT_SHARE * seconds)
        cutter->settled = true;
    cutter->mark_s = cutter->burst.at_s;
    cutter->burst.at_s = NAN;
    if (!cutter->settled) {
        cutter->settled = cutter->mark_s >= cutter->steady_s;
        open_window(cutter);
        return false;
    }

    cutter->units += units;
    cutter->stretches++;
    if (seconds * cutter->slowest.units > cutter->slowest.seconds * units) {
        cutter->slowest.seconds = seconds;
        cutter->slowest.units = units;
    }
    double length_s = cutter->mark_s - cutter->began_s;
    if (length_s < cutter->least_s ||
        (cutter->stretches < LEAST_STRETCHES && length_s < LONG_WINDOW_S))
        return false;
    *window = close_window(cutter);
    return true;
}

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
