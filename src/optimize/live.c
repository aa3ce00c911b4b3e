#include "optimize/live.h"

#include "optimize/live_noise.h"
#include "optimize/live_verdict.h"

/* Windows grow until one scatters by no more than this, or is this long. */
static const double WINDOW_SCATTER = 0.02, LONGEST_WINDOW_S = 6;

/* The baseline gets the share of the time with which the whole job's loss is known this well. */
static const double WANTED_DOUBT = 0.0035, LEAST_BASELINE = 0.03, MOST_BASELINE = 0.22;

/* A job whose end is not known is taken to last twice as long as it has, and at least this long. */
static const double LEAST_JOB_S = 200;

/* What is in the account is spent over this share of the job so far, and no setting may cost more
 * than so many times the limit. */
static const double SPENDING_SHARE = 0.1, LEAST_SPENDING_S = 10, MOST_OVER_LIMIT = 2;

/* The share of the limit that is aimed at. The rest is for what no measure shows. */
static const double AIM = 0.96;

/* Each time that the account runs dry, it keeps back this much more of what it earns meanwhile. */
static const double RESERVE_STEP = 0.1, MOST_RESERVE = 0.6, RESERVE_DECAY = 0.85;

/* How much deeper than the deepest that has been measured a setting may be. */
static const double DESCENT = 0.2, GENTLE_DESCENT = 0.04;

/* A choice is tried if with this much luck it gains that share; a spell ends for one that gains the
 * third. */
static const double OPTIMISM = 0.5, SECOND_CHANCE = 1.5, LEAST_PROMISE = 0.005,
                    WORTH_A_CHANGE = 0.015;

/* Phases get settings of their own if they last for so many of the shortest spells. */
static const double FOLLOWED_SPELLS = 4;

/* A window this many thresholds from the last is a change rather than scatter. */
static const double FAR = 2.5;

/* What silent work may cost at its worst before the baseline is set. */
static const double SILENT_COST_S = 0.1;

static const double RETHINK_EVERY_S = 20, BLAME_WITHIN_S = 5;

/* A new idle power looks like a change of the job, so it is taken only if it differs by this share.
 */
static const double IDLE_NEWS = 0.15;

/* A setting this close to one that failed would fail too. */
static const double FAILURE_REACH = 0.02;

enum { EDGE_WINDOWS = 3, MOST_REJECTIONS = 6, FIRST_RESULT_WINDOWS = 8 };

/* Windows in a row at one setting, in which the job stayed the same. */
typedef struct {
    unsigned choice, series;
    unsigned count;
    LiveMeasure head, latest[EDGE_WINDOWS];
    LiveSpan span;
    LivePhase *phase;   /* NULL while it is not known */
    LiveMeasure before; /* the baseline just before it; no units if there was none */
} Segment;

struct Live {
    LiveTerms terms;
    LiveSpec spec;
    LiveCutter cutter;
    LiveAccount account;
    LivePhases phases;
    LiveNoise noise;
    bool *allowed; /* for each choice */

    Segment segment;
    LiveWindow suspect; /* one that did not fit, until the next tells why; no units if none */
    unsigned choice;    /* which may be the baseline while the segment still awaits its pair */
    bool is_silent, has_looked_again, was_over_bound;
    LivePhase *last_phase;
    double last_lag[PROGRESS_MOST_SERIES];
    double inherited_s[PROGRESS_MOST_SERIES];
    double reserve;
    double reach; /* the greatest depth, after spells that taught nothing */
    unsigned pairs_before_spell;

    double now_s, began_s;
    double spell_s, chosen_s; /* when the baseline was last left, and when `choice` was made */
    double ordered_depth, acting_depth;
    unsigned last_tried;
    double time_per_work, speed, held;
    ProgressReport last_report;
    unsigned windows, pairs, rejections, impossible;
};

static bool is_baseline(const Live *live, unsigned choice)
{
    return choice == live->phases.baseline;
}

static double depth_of(const Live *live, unsigned choice)
{
    return live->phases.depths[choice];
}

Live *live_new(const SearchGoal *goal, const LiveSpec *spec)
{
    Live *live = g_new0(Live, 1);
    live->spec = *spec;
    live->spec.least_window_s =
        spec->least_window_s > 0 ? spec->least_window_s : LIVE_DEFAULT_WINDOW_S;
    live->terms = (LiveTerms){goal->objective, goal->max_slowdown_pct, 0, spec->rent_w};
    live_cutter_init(&live->cutter, spec->lag_s, spec->is_batch);
    live->cutter.least_s = live->spec.least_window_s;
    live_phases_init(&live->phases, goal);
    live->allowed = g_new(bool, live->phases.baseline + 1);
    for (unsigned i = 0; i <= live->phases.baseline; i++)
        live->allowed[i] = true;
    live->choice = live->segment.choice = live->last_tried = live->phases.baseline;
    live->began_s = live->speed = live->held = NAN;
    live->time_per_work = live->reach = 1;
    return live;
}

void live_free(Live *live)
{
    live_cutter_clear(&live->cutter);
    live_phases_clear(&live->phases);
    g_free(live->allowed);
    g_free(live);
}

/* Segments, and what they cost. */

static LiveMeasure tail_of(const Segment *segment)
{
    LiveMeasure tail = {0};
    for (unsigned i = 0; i < MIN(segment->count, EDGE_WINDOWS); i++)
        live_measure_add(&tail, &segment->latest[i]);
    return tail;
}

static LiveSight sight_of(const Live *live, const LiveMeasure *measure, unsigned series,
                          unsigned choice)
{
    return (LiveSight){series, choice, live_level(&live->noise, measure)};
}

static LivePair pair_of(const Live *live, const LiveMeasure *at_setting,
                        const LiveMeasure *baseline)
{
    return live_pair(&live->noise, at_setting, baseline, depth_of(live, live->segment.choice),
                     live->account.lag_s);
}

/* Without a phase, work is charged at its worst, and its power is taken to fall as it last did. */
static LivePrice forecast_price(const Live *live, const LivePhase *phase, unsigned choice)
{
    LivePrice price = {.work = {0.5, 0.5}, .energy = {0, 0.5}, .is_forecast = true};
    const LivePhase *like = phase ?: live->last_phase;
    if (like && !is_baseline(live, choice)) {
        LivePrice forecast = live_phase_price(&live->phases, like, choice);
        price.energy.mean = forecast.energy.mean + price.work.mean - forecast.work.mean;
        price = phase ? forecast : price;
    }
    /* A curve is that of the worst worker, and a price that of the one that is followed. */
    double worst = 0;
    for (unsigned i = 0; i < PROGRESS_MOST_SERIES; i++) {
        price.lag[i] = live->last_lag[i];
        worst = fmax(worst, price.lag[i]);
    }
    price.work.mean -= phase ? worst : 0;
    return price;
}

static LiveFigure mean_of_two(LiveFigure a, LiveFigure b)
{
    double doubt = (a.doubt + b.doubt) / 2;
    /* If they disagree, the job changed at some time between them. */
    double change = fmax(fabs(a.mean - b.mean) - 3 * doubt, 0);
    return (LiveFigure){(a.mean + b.mean) / 2, hypot(doubt, change / sqrt(12))};
}

/* A drift errs one way at a segment's start and the other way at its end. */
static LivePrice price_of_segment(const Live *live, const LivePair *exit)
{
    const Segment *segment = &live->segment;
    if (!exit || segment->before.units == 0)
        return forecast_price(live, segment->phase, segment->choice);
    LivePrice entry = pair_of(live, &segment->head, &segment->before).price;
    LivePrice price = {mean_of_two(entry.work, exit->price.work),
                       mean_of_two(entry.energy, exit->price.energy), .is_forecast = false};
    for (unsigned i = 0; i < PROGRESS_MOST_SERIES; i++)
        price.lag[i] = (entry.lag[i] + exit->price.lag[i]) / 2;
    return price;
}

/* Enters the segment in the account, and begins the next. `exit` may be NULL. */
static void close_segment(Live *live, const LivePair *exit, unsigned choice, LivePhase *phase)
{
    Segment *segment = &live->segment;
    const LiveSpan *span = &segment->span;
    LivePrice price = is_baseline(live, segment->choice)
                          ? forecast_price(live, segment->phase, live->last_tried)
                          : price_of_segment(live, exit);
    live_account_enter(&live->account, span, &price);
    LivePhase *like = segment->phase ?: phase ?: live->last_phase;
    if (like)
        live_phase_count(&live->phases, like,
                         span->amount[LIVE_WORK] - price.work.mean * span->exposure[LIVE_WORK],
                         span->amount[LIVE_ENERGY] -
                             price.energy.mean * span->exposure[LIVE_ENERGY]);
    *segment = (Segment){.choice = choice, .phase = phase};
}

static void extend_segment(Live *live, const LiveWindow *window)
{
    Segment *segment = &live->segment;
    if (segment->count > 0)
        live_noise_add(&live->noise, &segment->latest[(segment->count - 1) % EDGE_WINDOWS],
                       &window->measure);
    if (segment->count < EDGE_WINDOWS)
        live_measure_add(&segment->head, &window->measure);
    segment->latest[segment->count++ % EDGE_WINDOWS] = window->measure;
    segment->series = window->series;
}

/* A phase's level follows the job as it drifts. */
static void follow_phase(Live *live, const LiveWindow *window)
{
    LivePhase *phase = live->segment.phase;
    if (!phase)
        return;
    LiveMeasure tail = tail_of(&live->segment);
    LiveLevel ratio = phase->curve[live->segment.choice];
    phase->level = live_level(&live->noise, &tail);
    phase->level.work.mean -= ratio.work.mean;
    phase->level.power.mean -= ratio.power.mean;
    live_phases_visit(&live->phases, phase, window->measure.span.amount[LIVE_TIME], live->now_s);
    live->last_phase = phase;
}

static bool fits_segment(const Live *live, const LiveWindow *window)
{
    LiveMeasure tail = tail_of(&live->segment);
    return window->series == live->segment.series &&
           !live_levels_differ(live_level(&live->noise, &window->measure),
                               live_level(&live->noise, &tail));
}

/* A window that does not fit is scatter, unless it is far off and the job was in a known phase. */
static void note_misfit(Live *live, const LiveWindow *window)
{
    const Segment *segment = &live->segment;
    if (segment->count == 0 || window->series != segment->series)
        return;
    const LiveMeasure *last = &segment->latest[(segment->count - 1) % EDGE_WINDOWS];
    LiveSight sight = sight_of(live, &window->measure, window->series, segment->choice);
    bool is_far = live_levels_distance(sight.level, live_level(&live->noise, last)) > FAR;
    if (!is_far || (!segment->phase && !live_phases_find(&live->phases, NULL, &sight, 1)))
        live_noise_add(&live->noise, last, &window->measure);
}

static bool is_surprise(const Live *live, const LivePair *pair)
{
    const LivePhase *phase = live->segment.phase;
    return phase && live_levels_differ(pair->ratio, phase->curve[live->segment.choice]);
}

static bool is_possible(const Live *live, const LivePair *pair, unsigned series)
{
    return series == live->segment.series &&
           live_ratio_is_possible(pair->ratio, depth_of(live, live->segment.choice));
}

/* Teaches the segment's phase, which the pair may show to be another or a new one. */
static void learn(Live *live, const LivePair *pair, const LiveMeasure *baseline)
{
    Segment *segment = &live->segment;
    LiveSight sights[2];
    sights[0] = sights[1] = sight_of(live, baseline, segment->series, live->phases.baseline);
    sights[1].choice = segment->choice;
    sights[1].level.work.mean += pair->ratio.work.mean;
    sights[1].level.power.mean += pair->ratio.power.mean;
    if (!segment->phase || is_surprise(live, pair))
        segment->phase =
            live_phases_find(&live->phases, NULL, sights, 2)
                ?: live_phases_add(&live->phases, sights, live->last_phase, live->now_s);
    /* Each baseline serves two pairs. */
    LiveLevel ratio = pair->ratio;
    ratio.work.doubt *= 1.3;
    ratio.power.doubt *= 1.3;
    live_phase_learn(&live->phases, segment->phase, segment->choice, ratio, live->now_s);
    live_account_note_pace(&live->account, pair->time_s, pair->work_s);
    for (unsigned i = 0; i < PROGRESS_MOST_SERIES; i++)
        live->last_lag[i] = pair->price.lag[i];
    live->pairs++;
    live->rejections = live->impossible = 0;
}

/* The account, and what it allows. */

static double limit_of(const Live *live)
{
    return AIM * live->terms.max_slowdown_pct / 100;
}

static unsigned worst_series(const Live *live)
{
    unsigned worst = live->last_report.series;
    for (unsigned i = 0; i < PROGRESS_MOST_SERIES; i++)
        if (live_cutter_is_active(&live->cutter, i, live->now_s) &&
            live->account.lag_s[i] > live->account.lag_s[worst])
            worst = i;
    return worst;
}

typedef struct {
    double balance_s; /* what the limit has earned, less what has been lost with a margin */
    double work_s;
    double pause_price;
} Standing;

static Standing standing_of(const Live *live)
{
    const Segment *segment = &live->segment;
    unsigned series = worst_series(live);
    LiveTotals totals = live_account_totals(&live->account, series, live->terms.idle_w);
    LivePrice price = forecast_price(live, segment->phase, segment->choice);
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
    return (Standing){balance_s, work_s, totals.cautious_pause_price};
}

static double left_s(const Live *live)
{
    return live->last_report.left / live->speed;
}

static bool is_paced(const Live *live)
{
    const double *spent = live->account.spent.amount;
    return !live_cutter_is_batch(&live->cutter) &&
           spent[LIVE_WORK] < LIVE_PACED_BELOW * spent[LIVE_TIME];
}

/* From leaving the baseline to the first window at a setting. */
static double shortest_spell_s(const Live *live)
{
    return live_cutter_window_s(&live->cutter) + 2 * live_cutter_settle_s(&live->cutter) + 0.5;
}

static double longest_spell_s(const Live *live)
{
    double past_s = live->now_s - live->began_s, window_s = live_cutter_window_s(&live->cutter);
    double job_s = known(left_s(live)) ? past_s + left_s(live) : fmax(2 * past_s, LEAST_JOB_S);
    double share = 1.3 * live->noise.work / (WANTED_DOUBT * WANTED_DOUBT * job_s);
    double spell_s = fmin(window_s / fmin(share, MOST_BASELINE) - window_s,
                          shortest_spell_s(live) / LEAST_BASELINE);
    const LivePhase *phase = live->segment.phase;
    return phase ? fmin(spell_s, phase->trusted_s / 2 + 3 * window_s) : spell_s;
}

/* The slowdown that a spell may have now. */
static double allowance(const Live *live, const Standing *standing)
{
    if (!known(limit_of(live)))
        return INFINITY;
    double over_s = fmax(SPENDING_SHARE * standing->work_s, LEAST_SPENDING_S / live->time_per_work);
    over_s = fmax(over_s, longest_spell_s(live) / live->time_per_work);
    double slowdown = limit_of(live) * (1 - live->reserve) + standing->balance_s / over_s;
    return fmin(slowdown, limit_of(live) * MOST_OVER_LIMIT);
}

/* Phases that are too short to follow share one setting, so then each has its weight. */
static double weight_of(const Live *live, const LivePhase *phase)
{
    double dwell_s = live->phases.seconds / live->phases.changes;
    if (dwell_s < FOLLOWED_SPELLS * shortest_spell_s(live) && live->phases.changes > 2)
        return phase->exists ? phase->share : 0;
    return phase == live->segment.phase;
}

#define EACH_PHASE(phase, live)                       \
    for (const LivePhase *phase = (live)->phases.all; \
         phase < (live)->phases.all + LIVE_MOST_PHASES; phase++)

static double slowdown_at(const Live *live, const Standing *standing, unsigned choice,
                          double bad_luck)
{
    double slowdown = standing->pause_price * depth_of(live, choice);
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
static bool is_too_slow_to_serve(const Live *live, const Standing *standing, unsigned choice,
                                 double luck)
{
    return live->time_per_work > 1 / LIVE_PACED_BELOW &&
           is_above(slowdown_at(live, standing, choice, -1 - luck), limit_of(live) / AIM);
}

static unsigned best_with(const Live *live, const Standing *standing, double luck)
{
    const LivePhases *phases = &live->phases;
    double most = allowance(live, standing), least = 1 - LEAST_PROMISE;
    double deepest = fmin(depth_of(live, live_phase_deepest(phases, live->segment.phase)) +
                              (live->spec.is_gentle ? GENTLE_DESCENT : DESCENT),
                          live->reach);
    double trial_s = shortest_spell_s(live) / live->time_per_work;
    unsigned best = phases->baseline;
    bool is_first = true;
    for (unsigned i = phases->baseline; i-- > 0 && standing->balance_s >= 0;) {
        if (!live->allowed[i])
            continue;
        if (depth_of(live, i) > deepest && !is_first)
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

/* A setting that seemed bad may have had bad luck, so it is worth another trial before none. */
static unsigned choose(const Live *live, const Standing *standing)
{
    unsigned best = best_with(live, standing, 0);
    return is_baseline(live, best) ? best_with(live, standing, SECOND_CHANCE) : best;
}

/* What is done at each window. */

static void order(Live *live, unsigned choice)
{
    live->choice = choice;
    live->chosen_s = live->now_s;
    live->last_tried = is_baseline(live, choice) ? live->last_tried : choice;
    live_cutter_restart(&live->cutter);
    live_cutter_unsettle(&live->cutter, live->now_s);
}

static void take_suspect(Live *live, double share)
{
    live_span_add(&live->segment.span, &live->suspect.span, share);
}

/* The segment stays open, for the baseline's next window to price it. */
static void return_to_baseline(Live *live)
{
    if (is_baseline(live, live->choice))
        return;
    if (live->suspect.measure.units > 0) {
        close_segment(live, NULL, live->segment.choice, NULL);
        take_suspect(live, 1);
        live->suspect = (LiveWindow){0};
    }
    /* What the job was expected to do there may be wrong, and a milder trial can show that. */
    bool has_taught = live->pairs > live->pairs_before_spell || live->segment.phase;
    live->reach = has_taught ? fmin(2 * live->reach, 1) : depth_of(live, live->choice) / 2;
    live->has_looked_again = false;
    order(live, live->phases.baseline);
}

static void leave_baseline(Live *live)
{
    Segment *segment = &live->segment;
    if (!segment->phase || live->rejections >= MOST_REJECTIONS ||
        live->now_s - live->chosen_s < 1.5 * live_account_awaits_pause_s(&live->account))
        return;
    if (live->now_s > segment->phase->fitted_s + RETHINK_EVERY_S)
        live_phase_age(&live->phases, segment->phase, live->now_s);
    Standing standing = standing_of(live);
    unsigned choice = choose(live, &standing), series = segment->series;
    if (is_baseline(live, choice)) {
        live->held = live->now_s > live->chosen_s + RETHINK_EVERY_S ? SEARCH_BASELINE : live->held;
        return;
    }
    LiveMeasure before = tail_of(segment);
    close_segment(live, NULL, choice, segment->phase);
    segment->before = before;
    segment->series = series;
    live->spell_s = live->now_s;
    live->pairs_before_spell = live->pairs;
    order(live, choice);
}

/* False if the window is in doubt, and the next is to be waited for. */
static bool end_spell(Live *live, const LiveWindow *window)
{
    Segment *segment = &live->segment;
    live_span_add(&segment->span, &window->span, 1);
    if (segment->count == 0) {
        close_segment(live, NULL, live->phases.baseline, NULL);
        return true;
    }
    LiveMeasure tail = tail_of(segment);
    LivePair exit = pair_of(live, &tail, &window->measure);
    bool possible = is_possible(live, &exit, window->series);
    if ((!possible || is_surprise(live, &exit)) && !live->has_looked_again) {
        live->has_looked_again = true;
        return false;
    }
    if (possible)
        learn(live, &exit, &window->measure);
    close_segment(live, possible ? &exit : NULL, live->phases.baseline,
                  possible ? segment->phase : NULL);
    return true;
}

static void watch_baseline(Live *live, const LiveWindow *window)
{
    Segment *segment = &live->segment;
    if (!is_baseline(live, segment->choice)) {
        if (!end_spell(live, window))
            return;
    } else {
        if (segment->count > 0 && !fits_segment(live, window)) {
            note_misfit(live, window);
            close_segment(live, NULL, segment->choice, NULL);
        }
        live_span_add(&segment->span, &window->span, 1);
    }
    extend_segment(live, window);
    LiveMeasure tail = tail_of(segment);
    LiveSight sight = sight_of(live, &tail, window->series, segment->choice);
    segment->phase = segment->phase ?: live_phases_find(&live->phases, live->last_phase, &sight, 1);
    /* One window alone may hold the end of what came before. */
    if (!segment->phase && segment->count > 1)
        segment->phase = live_phases_add(&live->phases, &sight, live->last_phase, live->now_s);
    follow_phase(live, window);
}

static bool is_expected(const Live *live, const LiveWindow *window)
{
    const Segment *segment = &live->segment;
    if (segment->count > 0)
        return fits_segment(live, window);
    if (segment->before.units > 0) {
        LivePair entry = pair_of(live, &window->measure, &segment->before);
        return is_possible(live, &entry, window->series) && !is_surprise(live, &entry);
    }
    return segment->phase && window->series == segment->phase->series &&
           !live_levels_differ(live_level(&live->noise, &window->measure),
                               live_phase_expects(segment->phase, segment->choice));
}

/* A job that is far slower each time that it leaves the baseline has not changed by chance. */
static bool has_entry_pair(Live *live, const LiveWindow *window)
{
    const Segment *segment = &live->segment;
    if (segment->count > 0 || segment->before.units == 0 || window->series != segment->series)
        return false;
    LivePair entry = pair_of(live, &window->measure, &segment->before);
    return is_possible(live, &entry, window->series) ||
           (entry.ratio.work.mean > 0 && ++live->impossible > 1);
}

/* The first of two windows that do not fit may hold some of each phase. */
static void follow_change(Live *live, const LiveWindow *window)
{
    Segment *segment = &live->segment;
    LiveSight sight = sight_of(live, &window->measure, window->series, segment->choice);
    LivePhase *phase = live_phases_find(&live->phases, NULL, &sight, 1);
    LiveLevel ratio;
    if (!phase && (phase = live_phases_deduce(&live->phases, segment->phase, &sight, &ratio)))
        live_phase_learn(&live->phases, phase, segment->choice, ratio, live->now_s);
    note_misfit(live, window);
    take_suspect(live, 0.5);
    close_segment(live, NULL, segment->choice, phase);
    take_suspect(live, 0.5);
}

static void go_on_or_return(Live *live, bool has_changed)
{
    Segment *segment = &live->segment;
    Standing standing = standing_of(live);
    if (standing.balance_s < 0)
        live->reserve = fmin(live->reserve + RESERVE_STEP, MOST_RESERVE);
    if (!segment->phase || standing.balance_s < 0) {
        return_to_baseline(live);
        return;
    }
    double spell_s = live->now_s - live->spell_s, window_s = live_cutter_window_s(&live->cutter);
    if (spell_s + window_s / 2 > longest_spell_s(live)) {
        live->reserve *= RESERVE_DECAY;
        live->held = spell_s > FIRST_RESULT_WINDOWS * window_s ? live->phases.settings[live->choice]
                                                               : live->held;
        return_to_baseline(live);
        return;
    }
    unsigned best = choose(live, &standing);
    double over = slowdown_at(live, &standing, live->choice, -1) - allowance(live, &standing);
    double gain = objective_at(live, live->choice, 0) - objective_at(live, best, 0);
    bool is_too_slow = is_above(over, limit_of(live) / 4) ||
                       is_too_slow_to_serve(live, &standing, live->choice, 0);
    if (best == live->choice || !(is_too_slow || gain > WORTH_A_CHANGE))
        return;
    if (has_changed && !is_baseline(live, best) && live_phase_is_sure(segment->phase, best)) {
        close_segment(live, NULL, best, segment->phase);
        order(live, best);
    } else {
        return_to_baseline(live);
    }
}

static void watch_spell(Live *live, const LiveWindow *window)
{
    Segment *segment = &live->segment;
    bool expected = is_expected(live, window), had_suspect = live->suspect.measure.units > 0;
    if (!expected && !had_suspect) {
        live->suspect = *window;
        if (standing_of(live).balance_s < 0)
            return_to_baseline(live);
        return;
    }
    bool is_entry = has_entry_pair(live, window), has_changed = !expected && !is_entry;
    if (has_changed) {
        follow_change(live, window);
    } else if (had_suspect) {
        take_suspect(live, 1);
        if (live->suspect.series == window->series)
            live_noise_add(&live->noise, &live->suspect.measure, &window->measure);
    }
    live->suspect = (LiveWindow){0};
    live_span_add(&segment->span, &window->span, 1);
    extend_segment(live, window);
    if (is_entry) {
        LivePair entry = pair_of(live, &window->measure, &segment->before);
        learn(live, &entry, &segment->before);
    }
    follow_phase(live, window);
    go_on_or_return(live, has_changed);
}

static void take_window(Live *live, const LiveWindow *window)
{
    const double *amount = window->measure.span.amount;
    live->speed = window->measure.units / amount[LIVE_TIME];
    /* Progress without work on a GPU tells nothing. */
    if (!(amount[LIVE_WORK] > 0 && amount[LIVE_BUSY] > 0 && amount[LIVE_ENERGY] > 0)) {
        live_span_add(&live->segment.span, &window->span, 1);
        return_to_baseline(live);
        return;
    }
    double weight = fmax(1.0 / ++live->windows, 0.25);
    live->time_per_work += weight * (amount[LIVE_TIME] / amount[LIVE_WORK] - live->time_per_work);
    live_noise_guess(&live->noise, window->scatter);
    if (is_baseline(live, live->choice))
        watch_baseline(live, window);
    else
        watch_spell(live, window);
    double growth = live_noise_growth(&live->noise);
    if (growth > 1) {
        live_phases_doubt(&live->phases, growth);
        live->account.work_s.variance *= growth * growth;
        live->account.energy_j.variance *= growth * growth;
    }
    double needed_s = fmax(live->noise.work, live->noise.power) / (WINDOW_SCATTER * WINDOW_SCATTER);
    live->cutter.least_s = fmax(live->spec.least_window_s, fmin(needed_s, LONGEST_WINDOW_S));
}

static void take_pause(Live *live, const LiveSpan *span)
{
    LivePrice price = forecast_price(live, live->segment.phase, live->last_tried);
    live_account_enter_pause(&live->account, span, &price, depth_of(live, live->last_tried));
}

/* What the job did before is unseen work at the baseline. */
static void enter_past(Live *live)
{
    const LiveSpec *spec = &live->spec;
    double work_s = live_cutter_is_batch(&live->cutter) ? spec->past_s : spec->past_busy_s;
    LiveSpan past = {
        .amount = {[LIVE_TIME] = spec->past_s,
                   [LIVE_BUSY] = spec->past_busy_s,
                   [LIVE_WORK] = work_s,
                   [LIVE_ENERGY] = spec->past_j - live->terms.idle_w * (spec->past_s - work_s)}};
    take_pause(live, &past);
}

/* Whether there was a window. */
static bool take_cuts(Live *live)
{
    bool has_window = false;
    LiveWindow cut;
    for (LiveCut kind; (kind = live_cutter_next(&live->cutter, &cut));) {
        if (live->account.spent.amount[LIVE_TIME] == 0)
            enter_past(live);
        has_window |= kind == LIVE_CUT_WINDOW;
        if (kind == LIVE_CUT_WINDOW)
            take_window(live, &cut);
        else
            take_pause(live, &cut.span);
        if (kind == LIVE_CUT_PAUSE && standing_of(live).balance_s < 0)
            return_to_baseline(live);
    }
    return has_window;
}

/* Work that reports no progress runs at the baseline, unless it has cost little or is known. */
static bool must_fall_silent(const Live *live)
{
    double silent_s = live_cutter_silence_s(&live->cutter, live->now_s);
    if (silent_s == 0 || is_baseline(live, live->choice))
        return false;
    if (live->is_silent)
        return true;
    double cost_s = live_cutter_rest(&live->cutter).exposure[LIVE_BUSY];
    return cost_s > SILENT_COST_S && !live_account_knows_pause(&live->account, silent_s);
}

void live_report(Live *live, const ProgressReport *report)
{
    /* A worker that joins others has lost nothing yet, unless it waited for them. */
    if (live->cutter.series[report->series].heard_s == 0 &&
        live_cutter_is_active(&live->cutter, live->last_report.series, report->at_s) &&
        report->at_s - live->last_report.at_s <
            live->cutter.series[live->last_report.series].stretch_s)
        live->inherited_s[report->series] =
            live_account_totals(&live->account, report->series, 0).work_s.mean;
    live->last_report = *report;
    live_cutter_report(&live->cutter, report);
}

static void rule_out_from(Live *live, unsigned choice)
{
    for (unsigned i = 0; i <= choice && !is_baseline(live, i); i++)
        live->allowed[i] = false;
}

double live_sample(Live *live, const LiveSample *sample)
{
    live->now_s = sample->at_s;
    if (!known(live->began_s))
        live->began_s = live->chosen_s = live->now_s;
    if (fabs(sample->idle_w - live->terms.idle_w) > IDLE_NEWS * live->terms.idle_w)
        live->cutter.idle_w = live->terms.idle_w = sample->idle_w;
    live_cutter_sample(&live->cutter, sample->at_s, sample->energy_j, sample->busy,
                       live->acting_depth);
    if (sample->has_acted)
        live->acting_depth = live->ordered_depth;
    else
        live_cutter_unsettle(&live->cutter, live->now_s);

    bool has_window = take_cuts(live);
    bool is_recent =
        !is_baseline(live, live->choice) || live->now_s < live->chosen_s + BLAME_WITHIN_S;
    if (sample->is_over_bound && !live->was_over_bound && is_recent && live->spell_s > 0)
        rule_out_from(live, live->last_tried);
    live->was_over_bound = sample->is_over_bound;
    if (sample->must_wait || sample->is_over_bound)
        return_to_baseline(live);
    else if (has_window && is_baseline(live, live->segment.choice))
        leave_baseline(live);

    bool is_silent = must_fall_silent(live);
    if (is_silent != live->is_silent)
        live_cutter_unsettle(&live->cutter, live->now_s);
    live->is_silent = is_silent;
    unsigned choice = is_silent ? live->phases.baseline : live->choice;
    live->ordered_depth = depth_of(live, choice);
    return live->phases.settings[choice];
}

/* Its windows so far are not of the setting that they were taken for. */
static void drop_spell(Live *live)
{
    return_to_baseline(live);
    close_segment(live, NULL, live->phases.baseline, NULL);
}

void live_reject(Live *live)
{
    for (unsigned i = 0; i < live->phases.baseline; i++)
        live->allowed[i] &=
            fabs(depth_of(live, i) - depth_of(live, live->last_tried)) > FAILURE_REACH;
    live->rejections++;
    drop_spell(live);
}

void live_limit(Live *live, double limit)
{
    bool is_news = false;
    for (unsigned i = 0; i < live->phases.baseline; i++) {
        is_news |= live->allowed[i] && live->phases.settings[i] > limit;
        live->allowed[i] &= live->phases.settings[i] <= limit;
    }
    if (is_news && !live->allowed[live->choice]) {
        drop_spell(live);
        live_phases_unlearn_above(&live->phases, limit);
    }
}

void live_start_over(Live *live)
{
    drop_spell(live);
    live_phases_forget(&live->phases);
}

LiveStatus live_status(const Live *live)
{
    double window_s = live_cutter_window_s(&live->cutter);
    return (LiveStatus){FIRST_RESULT_WINDOWS * window_s +
                            TUNER_LEAST_PAIRS * (shortest_spell_s(live) - window_s),
                        left_s(live), live->speed, live->held, is_paced(live)};
}

static Estimate estimate_of(LiveFigure figure, double scale)
{
    double half = 2 * fabs(scale) * figure.doubt;
    return (Estimate){scale * figure.mean, scale * figure.mean - half, scale * figure.mean + half};
}

/* The job would have ended with whichever worker would have been the last at the baseline. */
static LiveTotals final_totals(const Live *live)
{
    LiveTotals totals =
        live_account_totals(&live->account, live->last_report.series, live->terms.idle_w);
    double lost_s = INFINITY, doubt_s = 0;
    for (unsigned i = 0; i < PROGRESS_MOST_SERIES; i++) {
        double heard_s = live->cutter.series[i].heard_s;
        double its_s = live->last_report.at_s - heard_s - live->inherited_s[i] / 2 +
                       live_account_totals(&live->account, i, 0).time_s.mean;
        if (heard_s == 0 || its_s >= lost_s)
            continue;
        lost_s = its_s;
        doubt_s = live->inherited_s[i] / 4;
    }
    if (!isfinite(lost_s))
        return totals;
    totals.energy_j.mean += live->terms.idle_w * (lost_s - totals.time_s.mean);
    totals.time_s = (LiveFigure){lost_s, hypot(totals.time_s.doubt, doubt_s)};
    return totals;
}

LiveResult live_finish(Live *live)
{
    live->cutter.is_over = true;
    take_cuts(live);
    return_to_baseline(live);
    live_span_add(&live->segment.span, &live->cutter.open.span, 1);
    LiveSpan rest = live_cutter_rest(&live->cutter);
    /* A stretch that was cut short is like those before it. */
    if (live_cutter_silence_s(&live->cutter, live->now_s) > 0)
        take_pause(live, &rest);
    else
        live_span_add(&live->segment.span, &rest, 1);
    close_segment(live, NULL, live->phases.baseline, NULL);

    LiveTotals totals = final_totals(live);
    double work_s = live->account.spent.amount[LIVE_WORK] - totals.work_s.mean;
    LiveResult result = {tuner_result_without_pairs(TUNER_UNFINISHED),
                         is_paced(live),
                         !is_baseline(live, live->last_tried),
                         estimate_of(totals.energy_j, -1),
                         estimate_of(totals.time_s, 1),
                         estimate_of(totals.work_s, 100 / work_s)};
    if (live->rejections >= MOST_REJECTIONS)
        result.tuned = tuner_result_without_pairs(TUNER_FAILED);
    else if (live->pairs >= TUNER_LEAST_PAIRS || live->held == SEARCH_BASELINE)
        result.tuned =
            live_verdict(&live->terms, &live->phases, &live->account, live->allowed, live->pairs);
    return result;
}
