#include "optimize/live_segment.h"

/* Once work is found that cannot be seen, the baseline holds for as long again as the job has run.
 */
static const double LEAST_BLIND_S = 600;

/* A window this many thresholds from the last is a change rather than scatter. */
static const double FAR = 2.5;

LiveMeasure live_segment_tail(const LiveSegment *segment)
{
    LiveMeasure tail = {0};
    for (unsigned i = 0; i < MIN(segment->count, LIVE_EDGE_WINDOWS); i++)
        live_measure_add(&tail, &segment->latest[i]);
    return tail;
}

LiveSight live_sight(const Live *live, const LiveMeasure *measure, unsigned series, unsigned choice)
{
    return (LiveSight){series, choice, live_level(&live->noise, measure)};
}

LivePair live_segment_pair(const Live *live, const LiveMeasure *at_setting,
                           const LiveMeasure *baseline)
{
    return live_pair(&live->noise, at_setting, baseline, live_depth(live, live->segment.choice),
                     live->account.lag_s);
}

LivePrice live_forecast_price(const Live *live, const LivePhase *phase, unsigned choice)
{
    LivePrice price = {.work = {0.5, 0.5}, .energy = {0, 0.5}, .is_forecast = true};
    const LivePhase *like = phase ?: live->last_phase;
    if (like && !live_is_baseline(live, choice)) {
        LivePrice forecast = live_phase_price(&live->phases, like, choice);
        price.energy.mean = forecast.energy.mean + price.work.mean - forecast.work.mean;
        price = phase ? forecast : price;
    }
    /* A curve is that of the worst worker, and a price that of the one that is followed. */
    double worst = 0;
    for (unsigned i = 0; i < LIVE_MOST_SERIES; i++) {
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
    const LiveSegment *segment = &live->segment;
    if (!exit || segment->before.units == 0)
        return live_forecast_price(live, segment->phase, segment->choice);
    LivePrice entry = live_segment_pair(live, &segment->head, &segment->before).price;
    LivePrice price = {mean_of_two(entry.work, exit->price.work),
                       mean_of_two(entry.energy, exit->price.energy), .is_forecast = false};
    for (unsigned i = 0; i < LIVE_MOST_SERIES; i++)
        price.lag[i] = (entry.lag[i] + exit->price.lag[i]) / 2;
    return price;
}

void live_segment_close(Live *live, const LivePair *exit, unsigned choice, LivePhase *phase)
{
    LiveSegment *segment = &live->segment;
    const LiveSpan *span = &segment->span;
    LivePrice price = live_is_baseline(live, segment->choice)
                          ? live_forecast_price(live, segment->phase, live->last_tried)
                          : price_of_segment(live, exit);
    live_account_enter(&live->account, span, &price);
    LivePhase *like = segment->phase ?: phase ?: live->last_phase;
    if (like)
        live_phase_count(&live->phases, like,
                         span->amount[LIVE_WORK] - price.work.mean * span->exposure[LIVE_WORK],
                         span->amount[LIVE_ENERGY] -
                             price.energy.mean * span->exposure[LIVE_ENERGY]);
    *segment = (LiveSegment){.choice = choice, .phase = phase};
}

void live_segment_extend(Live *live, const LiveWindow *window)
{
    LiveSegment *segment = &live->segment;
    if (segment->count > 0)
        live_noise_add(&live->noise, &segment->latest[(segment->count - 1) % LIVE_EDGE_WINDOWS],
                       &window->measure);
    if (segment->count < LIVE_EDGE_WINDOWS)
        live_measure_add(&segment->head, &window->measure);
    segment->latest[segment->count++ % LIVE_EDGE_WINDOWS] = window->measure;
    segment->series = window->series;
}

void live_follow_phase(Live *live, const LiveWindow *window)
{
    LivePhase *phase = live->segment.phase;
    if (!phase)
        return;
    LiveMeasure tail = live_segment_tail(&live->segment);
    LiveLevel ratio = phase->curve[live->segment.choice];
    phase->level = live_level(&live->noise, &tail);
    phase->level.work.mean -= ratio.work.mean;
    phase->level.power.mean -= ratio.power.mean;
    live_phases_visit(&live->phases, phase, window->measure.span.amount[LIVE_TIME], live->now_s);
    live->last_phase = phase;
}

bool live_segment_fits(const Live *live, const LiveWindow *window)
{
    LiveMeasure tail = live_segment_tail(&live->segment);
    return window->series == live->segment.series &&
           !live_levels_differ(live_level(&live->noise, &window->measure),
                               live_level(&live->noise, &tail));
}

void live_note_misfit(Live *live, const LiveWindow *window)
{
    const LiveSegment *segment = &live->segment;
    if (segment->count == 0 || window->series != segment->series)
        return;
    const LiveMeasure *last = &segment->latest[(segment->count - 1) % LIVE_EDGE_WINDOWS];
    LiveSight sight = live_sight(live, &window->measure, window->series, segment->choice);
    bool is_far = live_levels_distance(sight.level, live_level(&live->noise, last)) > FAR;
    if (!is_far || (!segment->phase && !live_phases_find(&live->phases, NULL, &sight, 1)))
        live_noise_add(&live->noise, last, &window->measure);
}

bool live_is_surprise(const Live *live, const LivePair *pair)
{
    const LivePhase *phase = live->segment.phase;
    return phase && live_levels_differ(pair->ratio, phase->curve[live->segment.choice]);
}

bool live_is_possible(const Live *live, const LivePair *pair, unsigned series)
{
    return series == live->segment.series &&
           live_ratio_is_possible(pair->ratio, live_depth(live, live->segment.choice));
}

void live_go_blind(Live *live)
{
    live->blind_until_s = live->now_s + fmax(live->now_s - live->began_s, LEAST_BLIND_S);
}

void live_learn(Live *live, const LivePair *pair, const LiveMeasure *at_setting,
                const LiveMeasure *baseline)
{
    LiveSegment *segment = &live->segment;
    bool is_seen = !series_is_estimate(segment->series);
    if (is_seen)
        live_estimate_check(live, at_setting, baseline, pair);
    if (is_seen && live_unseen_add(&live->unseen, &live->account, at_setting, baseline, pair)) {
        live_go_blind(live);
        live->blind_series = segment->series;
        live_phases_discard(&live->phases);
    }
    LiveSight sights[2];
    sights[0] = sights[1] = live_sight(live, baseline, segment->series, live->phases.baseline);
    sights[1].choice = segment->choice;
    sights[1].level.work.mean += pair->ratio.work.mean;
    sights[1].level.power.mean += pair->ratio.power.mean;
    /* Beyond the findings, a surprise is no sign of another phase. */
    bool is_new_ground =
        segment->phase && segment->choice < live_phase_deepest(&live->phases, segment->phase) &&
        live_phases_find(&live->phases, segment->phase, sights, 1) == segment->phase;
    if (!segment->phase || (live_is_surprise(live, pair) && !is_new_ground))
        segment->phase =
            live_phases_find(&live->phases, NULL, sights, 2)
                ?: live_phases_add(&live->phases, sights, live->last_phase, live->now_s);
    /* Each baseline serves two pairs. */
    LiveLevel ratio = pair->ratio;
    ratio.work.doubt *= 1.3;
    ratio.power.doubt *= 1.3;
    live_phase_learn(&live->phases, segment->phase, segment->choice, ratio, live->now_s);
    live_account_note_pace(&live->account, pair->time_s, pair->work_s);
    for (unsigned i = 0; i < LIVE_MOST_SERIES; i++)
        live->last_lag[i] = pair->price.lag[i];
    live->pairs++;
    live->rejections = live->impossible = 0;
}
