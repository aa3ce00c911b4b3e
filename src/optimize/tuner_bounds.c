#include "optimize/tuner_bounds.h"

#include "optimize/bound.h"
#include "optimize/pacing.h"

/* The deviation of a utilisation that is rounded to whole percent, as a share of the time. */
#define BUSY_RESOLUTION 0.003

/* A utilisation lags and comes in steps, so the work at a measurement's end is counted roughly. */
#define BUSY_EDGE_S 0.05

/* Every confirmation run must keep a metric's bound, but only their mean the slowdown's. */
#define METRIC_DEVIATIONS 2.5
#define BUSY_DEVIATIONS 1.0

typedef struct {
    double max;
    GArray *samples; /* of BoundSample, one for each run */
} Metric;

struct TunerBounds {
    double baseline, max_slowdown_pct;
    GArray *runs;    /* of PacingRun */
    GArray *metrics; /* of Metric */
};

static void metric_clear(void *metric)
{
    g_array_unref(((Metric *)metric)->samples);
}

TunerBounds *tuner_bounds_new(const SearchGoal *goal)
{
    double highest = goal->count ? goal->settings[goal->count - 1] : NAN;
    TunerBounds *bounds = g_new(TunerBounds, 1);
    *bounds = (TunerBounds){goal->baseline > 0 ? goal->baseline : highest, goal->max_slowdown_pct,
                            g_array_new(FALSE, FALSE, sizeof(PacingRun)),
                            g_array_new(FALSE, FALSE, sizeof(Metric))};
    g_array_set_clear_func(bounds->metrics, metric_clear);
    return bounds;
}

void tuner_bounds_free(TunerBounds *bounds)
{
    g_array_unref(bounds->runs);
    g_array_unref(bounds->metrics);
    g_free(bounds);
}

void tuner_bounds_add_metric(TunerBounds *bounds, double max)
{
    Metric metric = {max, g_array_new(FALSE, FALSE, sizeof(BoundSample))};
    g_array_append_val(bounds->metrics, metric);
}

static double depth_of(const TunerBounds *bounds, double setting)
{
    return setting == SEARCH_BASELINE ? 0 : bounds->baseline / setting - 1;
}

static const Metric *metric_at(const TunerBounds *bounds, size_t metric)
{
    return &g_array_index(bounds->metrics, Metric, metric);
}

static const PacingRun *run_at(const TunerBounds *bounds, size_t run)
{
    return &g_array_index(bounds->runs, PacingRun, run);
}

void tuner_bounds_add_run(TunerBounds *bounds, double setting, double time_s,
                          TunerReadings readings)
{
    double error_share = hypot(BUSY_RESOLUTION, BUSY_EDGE_S / readings.span_s);
    PacingRun run = {depth_of(bounds, setting), time_s, readings.busy_share * time_s,
                     error_share * time_s};
    g_array_append_val(bounds->runs, run);
    for (size_t i = 0; i < bounds->metrics->len; i++)
        g_array_append_vals(metric_at(bounds, i)->samples,
                            &((BoundSample){run.depth, readings.metrics[i]}), 1);
}

bool tuner_bounds_is_paced(const TunerBounds *bounds)
{
    for (size_t i = 0; i < bounds->runs->len; i++)
        if (!is_above(run_at(bounds, i)->busy_s, 0))
            return false;
    return pacing_is_external(bounds->runs, bounds->max_slowdown_pct);
}

bool tuner_bounds_apply(const TunerBounds *bounds)
{
    return bounds->metrics->len > 0 || tuner_bounds_is_paced(bounds);
}

static BoundReach busy_reach(const TunerBounds *bounds)
{
    if (!known(bounds->max_slowdown_pct) || !tuner_bounds_is_paced(bounds))
        return (BoundReach){INFINITY, INFINITY};
    g_autoptr(GArray) samples = g_array_new(FALSE, FALSE, sizeof(BoundSample));
    Spread baseline_s = {0};
    for (size_t i = 0; i < bounds->runs->len; i++) {
        BoundSample sample = {run_at(bounds, i)->depth, run_at(bounds, i)->busy_s};
        g_array_append_val(samples, sample);
        spread_add(&baseline_s, sample.depth == 0 ? sample.value : NAN);
    }
    return bound_reach(samples, spread_mean(&baseline_s) * (1 + bounds->max_slowdown_pct / 100),
                       BUSY_DEVIATIONS);
}

TunerFloor tuner_bounds_floor(const TunerBounds *bounds)
{
    if (bounds->runs->len == 0)
        return (TunerFloor){0, 0};
    BoundReach least = busy_reach(bounds);
    for (size_t i = 0; i < bounds->metrics->len; i++) {
        const Metric *metric = metric_at(bounds, i);
        BoundReach reach = bound_reach(metric->samples, metric->max, METRIC_DEVIATIONS);
        least = (BoundReach){fmin(least.safe, reach.safe), fmin(least.hopeful, reach.hopeful)};
    }
    return (TunerFloor){bounds->baseline / (1 + least.safe),
                        bounds->baseline / (1 + least.hopeful)};
}

unsigned tuner_bounds_runs_at(const TunerBounds *bounds, double setting)
{
    unsigned count = 0;
    for (size_t i = 0; i < bounds->runs->len; i++)
        count += run_at(bounds, i)->depth == depth_of(bounds, setting);
    return count;
}

/* Of double. */
static GArray *values_at(const TunerBounds *bounds, size_t metric, double setting, unsigned last)
{
    const GArray *samples = metric_at(bounds, metric)->samples;
    GArray *values = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t i = samples->len - MIN(last, samples->len); i < samples->len; i++) {
        BoundSample sample = g_array_index(samples, BoundSample, i);
        if (sample.depth == depth_of(bounds, setting))
            g_array_append_val(values, sample.value);
    }
    return values;
}

Estimate tuner_bounds_metric(const TunerBounds *bounds, size_t metric, double setting,
                             unsigned last)
{
    g_autoptr(GArray) values = values_at(bounds, metric, setting, last);
    return stats_estimate((const double *)values->data, values->len);
}

bool tuner_bounds_mean_is_over(const TunerBounds *bounds, double setting, unsigned last)
{
    for (size_t i = 0; i < bounds->metrics->len; i++)
        if (is_above(tuner_bounds_metric(bounds, i, setting, last).mean, metric_at(bounds, i)->max))
            return true;
    return false;
}

bool tuner_bounds_any_is_over(const TunerBounds *bounds, double setting, unsigned last)
{
    for (size_t i = 0; i < bounds->metrics->len; i++) {
        g_autoptr(GArray) values = values_at(bounds, i, setting, last);
        for (size_t k = 0; k < values->len; k++)
            if (g_array_index(values, double, k) > metric_at(bounds, i)->max)
                return true;
    }
    return false;
}

TunerPairs tuner_bounds_busy_pairs(const TunerBounds *bounds, const TunerPairs *pairs)
{
    TunerPairs busy = *pairs;
    for (unsigned i = 0; i < pairs->count; i++) {
        const PacingRun *run = run_at(bounds, bounds->runs->len - pairs->count + i);
        busy.runs[i].time_s = run->busy_s;
        busy.resolution.time_s = fmax(busy.resolution.time_s, run->busy_error_s / run->busy_s);
    }
    return busy;
}
