#include "optimize/live_window.h"

#include "optimize/stats.h"

#include <string.h>

static const double SETTLE_S = 0.05;

/* An estimate comes at fixed times while a GPU works, and may be of a moment this much earlier. */
static const double ESTIMATE_LAG_S = 0.35, ESTIMATE_PAUSE_S = 2;

/* A new lag spoils a stretch, so it is taken only if it is this many times the old. */
static const double LAG_NEWS = 1.2;

/* A stretch is still measured if no more than this share of it came before it had settled. */
static const double SLIGHT_SHARE = 0.15;

/* A pause takes this many times what its work should, or more where stretches scatter widely. */
static const double PAUSE_FACTOR = 1.5, PAUSE_DEVIATIONS = 5, MOST_PAUSE_FACTOR = 30;

/* A smaller change of pace inside a window does no harm. */
static const double LEAST_STEP = 0.08;

/* A window has a few stretches, unless it is this long without. */
static const double LONG_WINDOW_S = 2;

/* A window waits for a stretch of every worker that reports at least this often. */
static const double SLOWEST_WORKER_S = 30;

/* A series is over, for now, after so many times its usual wait. */
static const double SILENT_STRETCHES = 4, SILENT_S = 0.3;

/* So many pauses in a row are the job's new pace. */
enum { LEAST_STRETCHES = 4, NEW_PACE_AFTER = 3 };

void live_span_add(LiveSpan *sum, const LiveSpan *span, double share)
{
    for (LiveQuantity q = 0; q < LIVE_QUANTITIES; q++) {
        sum->amount[q] += share * span->amount[q];
        sum->exposure[q] += share * span->exposure[q];
    }
    for (unsigned i = 0; i < LIVE_CHANNELS; i++)
        sum->activity[i] += share * span->activity[i];
}

void live_measure_add(LiveMeasure *sum, const LiveMeasure *measure)
{
    live_span_add(&sum->span, &measure->span, 1);
    sum->units += measure->units;
    for (unsigned i = 0; i < LIVE_MOST_SERIES; i++) {
        sum->series[i].seconds += measure->series[i].seconds;
        sum->series[i].units += measure->series[i].units;
    }
}

void live_cutter_init(LiveCutter *cutter, bool is_batch)
{
    memset(cutter, 0, sizeof *cutter);
    cutter->is_batch = is_batch;
    cutter->energy_j = cutter->usual = cutter->scatter = cutter->jitter = NAN;
    cutter->steady_s = -INFINITY;
    cutter->lead = -1;
}

void live_cutter_clear(LiveCutter *cutter)
{
    while (cutter->waiting.length > 0)
        g_free(g_queue_pop_head(&cutter->waiting));
}

static const LiveMoment *moment_before(const LiveCutter *cutter, guint64 steps)
{
    return &cutter->history[(cutter->moments - 1 - steps) % LIVE_HISTORY];
}

void live_cutter_sample(LiveCutter *cutter, double now_s, double energy_j, double busy,
                        const double *activity, double depth)
{
    LiveMoment next = {.at_s = now_s};
    if (cutter->moments > 0) {
        const LiveMoment *last = moment_before(cutter, 0);
        if (now_s <= last->at_s)
            return;
        double step[LIVE_QUANTITIES] = {
            [LIVE_TIME] = now_s - last->at_s,
            [LIVE_BUSY] = (now_s - last->at_s) * busy,
            [LIVE_ENERGY] = known(energy_j - cutter->energy_j) ? energy_j - cutter->energy_j : 0};
        for (LiveQuantity q = 0; q < LIVE_QUANTITIES; q++) {
            next.total.amount[q] = last->total.amount[q] + step[q];
            next.total.exposure[q] = last->total.exposure[q] + step[q] * depth;
        }
        for (unsigned i = 0; i < LIVE_CHANNELS; i++)
            next.total.activity[i] = last->total.activity[i] + step[LIVE_TIME] * activity[i];
    }
    cutter->energy_j = known(energy_j) ? energy_j : cutter->energy_j;
    cutter->history[cutter->moments++ % LIVE_HISTORY] = next;
}

static void interpolate(const LiveCutter *cutter, LiveQuantity q, double at_s, LiveSpan *total)
{
    guint64 kept = MIN(cutter->moments, LIVE_HISTORY), back = 0;
    while (back + 1 < kept && moment_before(cutter, back)->at_s > at_s)
        back++;
    const LiveMoment *early = moment_before(cutter, back);
    const LiveMoment *late = moment_before(cutter, back > 0 ? back - 1 : 0);
    double share = late == early ? 0 : fmax(at_s - early->at_s, 0) / (late->at_s - early->at_s);
    total->amount[q] =
        early->total.amount[q] + share * (late->total.amount[q] - early->total.amount[q]);
    total->exposure[q] =
        early->total.exposure[q] + share * (late->total.exposure[q] - early->total.exposure[q]);
    for (unsigned i = 0; i < LIVE_CHANNELS && q == LIVE_BUSY; i++)
        total->activity[i] =
            early->total.activity[i] + share * (late->total.activity[i] - early->total.activity[i]);
}

static LiveSpan totals_at(const LiveCutter *cutter, double at_s)
{
    LiveSpan total = {0};
    interpolate(cutter, LIVE_TIME, at_s, &total);
    interpolate(cutter, LIVE_BUSY, at_s + LIVE_BUSY_LAG_S, &total);
    interpolate(cutter, LIVE_ENERGY, at_s + cutter->lag_s, &total);
    return total;
}

ProgressEnd live_cutter_end(const LiveCutter *cutter)
{
    return cutter->lead >= 0 ? cutter->series[cutter->lead].last.end : END_NOT_SHOWN;
}

bool live_cutter_is_batch(const LiveCutter *cutter)
{
    return cutter->is_batch || live_cutter_end(cutter) == END_SHOWN;
}

static LiveSpan span_until(const LiveCutter *cutter, const LiveSpan *total)
{
    LiveSpan span = *total;
    live_span_add(&span, &cutter->at_mark, -1);
    LiveQuantity work = live_cutter_is_batch(cutter) ? LIVE_TIME : LIVE_BUSY;
    for (double *part = span.amount; part; part = part == span.amount ? span.exposure : NULL) {
        part[LIVE_WORK] = part[work];
        part[LIVE_ENERGY] -= cutter->idle_w * (part[LIVE_TIME] - part[work]);
    }
    return span;
}

LiveSpan live_cutter_rest(const LiveCutter *cutter)
{
    return cutter->moments ? span_until(cutter, &moment_before(cutter, 0)->total) : (LiveSpan){0};
}

void live_cutter_report(LiveCutter *cutter, const ProgressReport *report)
{
    ProgressReport *copy = g_new(ProgressReport, 1);
    *copy = *report;
    g_queue_push_tail(&cutter->waiting, copy);
    cutter->series[report->series].heard_s = report->at_s;
}

static bool is_estimated(const LiveCutter *cutter)
{
    return cutter->lead >= 0 && series_is_estimate(cutter->lead);
}

double live_cutter_settle_s(const LiveCutter *cutter)
{
    if (is_estimated(cutter))
        return SETTLE_S + fmax(cutter->lag_s, ESTIMATE_LAG_S);
    return SETTLE_S +
           (live_cutter_is_batch(cutter) ? cutter->lag_s : fmax(cutter->lag_s, LIVE_BUSY_LAG_S));
}

void live_cutter_unsettle(LiveCutter *cutter, double now_s)
{
    cutter->steady_s = now_s + live_cutter_settle_s(cutter);
}

void live_cutter_note_lag(LiveCutter *cutter, double lag_s, double now_s)
{
    if (lag_s <= LAG_NEWS * cutter->lag_s)
        return;
    cutter->lag_s = lag_s;
    live_cutter_unsettle(cutter, now_s);
}

void live_cutter_restart(LiveCutter *cutter)
{
    cutter->open.measure = (LiveMeasure){0};
    cutter->stretches = 0;
}

bool live_cutter_is_active(const LiveCutter *cutter, unsigned series, double now_s)
{
    const LiveSeries *one = &cutter->series[series];
    return one->reports > 1 && now_s - one->heard_s < SILENT_STRETCHES * one->stretch_s + SILENT_S;
}

static double pause_factor(const LiveCutter *cutter)
{
    double factor = exp(PAUSE_DEVIATIONS * cutter->scatter);
    return known(factor) ? CLAMP(factor, PAUSE_FACTOR, MOST_PAUSE_FACTOR) : INFINITY;
}

double live_cutter_silence_s(const LiveCutter *cutter, double now_s)
{
    if (cutter->lead < 0)
        return 0;
    const LiveSeries *lead = &cutter->series[cutter->lead];
    double silent_s = now_s - lead->heard_s;
    if (is_estimated(cutter))
        return silent_s > ESTIMATE_PAUSE_S ? silent_s : 0;
    double factor = fmin(pause_factor(cutter), MOST_PAUSE_FACTOR);
    return silent_s > PAUSE_FACTOR * factor * lead->stretch_s ? silent_s : 0;
}

double live_cutter_window_s(const LiveCutter *cutter)
{
    if (cutter->lead < 0 || cutter->series[cutter->lead].stretch_s == 0)
        return NAN;
    double stretch_s = cutter->series[cutter->lead].stretch_s;
    double least_s = fmax(cutter->least_s, fmin(LEAST_STRETCHES * stretch_s, LONG_WINDOW_S));
    return ceil(least_s / stretch_s) * stretch_s;
}

static double recent_before(const LiveCutter *cutter, unsigned back)
{
    return cutter->recent[(cutter->recent_count - 1 - back) % LIVE_RECENT_STRETCHES];
}

/* The median and the median deviation, which a pause among them does not move. */
static void note_pace(LiveCutter *cutter, double unit_log)
{
    cutter->recent[cutter->recent_count++ % LIVE_RECENT_STRETCHES] = unit_log;
    unsigned count = MIN(cutter->recent_count, LIVE_RECENT_STRETCHES);
    if (count < NEW_PACE_AFTER)
        return;
    double values[LIVE_RECENT_STRETCHES];
    memcpy(values, cutter->recent, count * sizeof *values);
    cutter->usual = stats_median(values, count);
    for (unsigned i = 0; i < count; i++)
        values[i] = fabs(values[i] - cutter->usual);
    cutter->scatter = 1.48 * stats_median(values, count);
    for (unsigned back = 1; back < count; back++)
        values[back - 1] = fabs(recent_before(cutter, back) - recent_before(cutter, back - 1));
    cutter->jitter = 1.48 / G_SQRT2 * stats_median(values, count - 1);
}

static void forget_pace(LiveCutter *cutter)
{
    cutter->recent_count = cutter->pauses_in_a_row = 0;
    cutter->usual = cutter->scatter = NAN;
}

static bool is_pause(LiveCutter *cutter, double unit_s)
{
    bool is_long = is_above(unit_s, exp(cutter->usual) * pause_factor(cutter));
    cutter->pauses_in_a_row = is_long ? cutter->pauses_in_a_row + 1 : 0;
    if (cutter->pauses_in_a_row == NEW_PACE_AFTER)
        forget_pace(cutter);
    note_pace(cutter, log(unit_s));
    return is_long;
}

static bool is_settled(const LiveCutter *cutter, double began_s, double seconds)
{
    return cutter->steady_s - began_s < SLIGHT_SHARE * seconds;
}

static bool is_complete(const LiveCutter *cutter, double now_s)
{
    const LiveMeasure *measure = &cutter->open.measure;
    double seconds = measure->span.amount[LIVE_TIME];
    if (seconds < cutter->least_s ||
        (cutter->stretches < LEAST_STRETCHES && seconds < LONG_WINDOW_S))
        return false;
    for (unsigned i = 0; i < LIVE_MOST_SERIES; i++)
        if (measure->series[i].units == 0 && live_cutter_is_active(cutter, i, now_s) &&
            cutter->series[i].stretch_s < SLOWEST_WORKER_S)
            return false;
    return true;
}

/* Whether its later stretches have another pace than its earlier ones. */
static bool straddles_change(const LiveCutter *cutter)
{
    unsigned count = MIN(cutter->stretches, MIN(cutter->recent_count, LIVE_RECENT_STRETCHES));
    double sum = 0, later = 0;
    for (unsigned back = 0; back < count; back++)
        sum += recent_before(cutter, back);
    for (unsigned n = 1; n < count; n++) {
        later += recent_before(cutter, n - 1);
        double step = fabs(later / n - (sum - later) / (count - n));
        if (step >
            LEAST_STEP + PAUSE_DEVIATIONS * cutter->jitter * sqrt(1.0 / n + 1.0 / (count - n)))
            return true;
    }
    return false;
}

static LiveSpan take_stretch(LiveCutter *cutter, double at_s)
{
    LiveSpan total = totals_at(cutter, at_s), span = span_until(cutter, &total);
    cutter->at_mark = total;
    return span;
}

static bool has_caught_up(const LiveCutter *cutter, double at_s)
{
    return cutter->is_over ||
           at_s + fmax(cutter->lag_s, LIVE_BUSY_LAG_S) <= moment_before(cutter, 0)->at_s;
}

bool live_cutter_take(LiveCutter *cutter, double at_s, LiveSpan *span)
{
    if (cutter->moments == 0 || !has_caught_up(cutter, at_s))
        return false;
    *span = take_stretch(cutter, at_s);
    return true;
}

static void note_wait(LiveSeries *series, double seconds)
{
    bool is_first = series->stretch_s == 0;
    series->stretch_s += (seconds - series->stretch_s) * (is_first ? 1 : 0.25);
}

static void measure_series(LiveCutter *cutter, const ProgressReport *report, double seconds,
                           double units)
{
    if (!is_settled(cutter, report->at_s - seconds, seconds))
        return;
    cutter->open.measure.series[report->series].seconds += seconds;
    cutter->open.measure.series[report->series].units += units;
}

static LiveCut cut_lead(LiveCutter *cutter, const ProgressReport *report, double seconds,
                        double units, LiveWindow *cut)
{
    LiveSpan span = take_stretch(cutter, report->at_s);
    bool is_long = is_pause(cutter, seconds / units);
    if (is_estimated(cutter) ? seconds > ESTIMATE_PAUSE_S : is_long) {
        *cut = (LiveWindow){.span = span};
        return LIVE_CUT_PAUSE;
    }
    LiveSeries *lead = &cutter->series[report->series];
    if (cutter->recent_count < NEW_PACE_AFTER)
        lead->stretch_s = 0;
    note_wait(lead, seconds);
    live_span_add(&cutter->open.span, &span, 1);
    if (!is_settled(cutter, report->at_s - seconds, seconds))
        return LIVE_CUT_NOTHING;
    measure_series(cutter, report, seconds, units);
    live_span_add(&cutter->open.measure.span, &span, 1);
    cutter->open.measure.units += units;
    cutter->stretches++;
    if (!is_complete(cutter, report->at_s))
        return LIVE_CUT_NOTHING;
    /* If that is so of each, it is the job's rhythm. */
    cutter->dropped_last =
        !cutter->dropped_last && cutter->least_s < LONG_WINDOW_S && straddles_change(cutter);
    if (cutter->dropped_last) {
        live_cutter_restart(cutter);
        return LIVE_CUT_NOTHING;
    }
    *cut = cutter->open;
    cut->series = report->series;
    const double *amount = cut->measure.span.amount;
    bool is_all_work = amount[LIVE_WORK] > LIVE_PACED_BELOW * amount[LIVE_TIME];
    cut->scatter = is_all_work ? cutter->jitter * sqrt(lead->stretch_s) : NAN;
    cutter->open.span = (LiveSpan){0};
    live_cutter_restart(cutter);
    return LIVE_CUT_WINDOW;
}

/* Another series is followed once the one so far has fallen silent. */
static bool takes_the_lead(const LiveCutter *cutter, const ProgressReport *report)
{
    if (cutter->lead < 0)
        return true;
    const LiveSeries *lead = &cutter->series[cutter->lead],
                     *other = &cutter->series[report->series];
    double silent_s = report->at_s - lead->heard_s;
    /* As validation follows training. */
    bool takes_turn = other->woke_s > lead->heard_s && silent_s > PAUSE_FACTOR * lead->stretch_s;
    return other->reports > 1 &&
           (takes_turn || (!live_cutter_is_active(cutter, cutter->lead, report->at_s) &&
                           silent_s > 2 * other->stretch_s));
}

static LiveCut cut_other(LiveCutter *cutter, const ProgressReport *report, double seconds,
                         double units, LiveWindow *cut)
{
    LiveSeries *series = &cutter->series[report->series];
    if (series->reports > 2 && seconds > SILENT_STRETCHES * series->stretch_s + SILENT_S) {
        series->reports = 1;
        series->stretch_s = 0;
    } else if (series->reports > 1) {
        note_wait(series, seconds);
        measure_series(cutter, report, seconds, units);
    }
    series->woke_s = series->reports == 1 ? report->at_s : series->woke_s;
    if (!takes_the_lead(cutter, report))
        return LIVE_CUT_NOTHING;
    cutter->lead = (int)report->series;
    forget_pace(cutter);
    live_cutter_restart(cutter);
    *cut = (LiveWindow){.span = take_stretch(cutter, report->at_s)};
    return LIVE_CUT_PAUSE;
}

static LiveCut cut_at(LiveCutter *cutter, const ProgressReport *report, LiveWindow *cut)
{
    LiveSeries *series = &cutter->series[report->series];
    double seconds = report->at_s - series->last.at_s, units = report->done - series->last.done;
    if (series->reports > 0 && (seconds <= 0 || units <= 0))
        return LIVE_CUT_NOTHING;
    series->reports++;
    series->last = *report;
    if ((int)report->series == cutter->lead)
        return cut_lead(cutter, report, seconds, units, cut);
    return cut_other(cutter, report, seconds, units, cut);
}

LiveCut live_cutter_next(LiveCutter *cutter, LiveWindow *cut)
{
    LiveCut kind = LIVE_CUT_NOTHING;
    while (kind == LIVE_CUT_NOTHING && cutter->waiting.length > 0 && cutter->moments > 0) {
        const ProgressReport *first = g_queue_peek_head(&cutter->waiting);
        if (!has_caught_up(cutter, first->at_s))
            break;
        g_autofree ProgressReport *report = g_queue_pop_head(&cutter->waiting);
        kind = cut_at(cutter, report, cut);
    }
    return kind;
}
