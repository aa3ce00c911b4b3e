#include "commands/doctor/record_summary.h"

#include "device/throttle.h"
#include "optimize/stats.h"

/* After a change of load the slowest sensor needs this long, and the change shows this late. */
static const double SETTLE_S = 1.2, NOTICED_AFTER_S = 0.5;

enum { MOST_SERIES_ROWS = 200 };

static const char *const SENSOR_KEYS[SENSOR_COUNT] = {
    [SENSOR_COUNTER] = "counter_j",       [SENSOR_POWER] = "power_w",
    [SENSOR_INSTANT] = "instant_power_w", [SENSOR_MEAN] = "mean_power_w",
    [SENSOR_MODULE] = "module_power_w",   [SENSOR_MODULE_MEAN] = "mean_module_power_w",
};

typedef enum { PHASE_IDLE, PHASE_HOLDING, PHASE_BUSY, PHASE_WHOLE, PHASE_COUNT } Phase;
static const char *const PHASE_KEYS[PHASE_COUNT] = {"idle", "idle_with_process", "busy", "whole"};

typedef struct {
    double from_s, to_s;
} Span;

static const EnergyRow *energy_row(const Track *track, guint index)
{
    return &g_array_index(track->energy, EnergyRow, index);
}

static const MetricRow *metric_row(const Track *track, guint index)
{
    return &g_array_index(track->metrics, MetricRow, index);
}

static void put_rounded(json_t *object, const char *key, double value)
{
    json_put(object, key, round(value * 1e6) / 1e6);
}

static double median_of(GArray *values)
{
    return stats_median((double *)(void *)values->data, values->len);
}

/* Whether the row is the first to show a new value. */
static bool is_step(const Track *track, guint index, Sensor sensor)
{
    return index > 0 && is_above(fabs(energy_row(track, index)->value[sensor] -
                                      energy_row(track, index - 1)->value[sensor]),
                                 0);
}

/* The median time between changes, while the readings were fast. Unknown with fewer than three. */
static double period_s(const Track *track, Sensor sensor, double until_s)
{
    g_autoptr(GArray) gaps = g_array_new(FALSE, FALSE, sizeof(double));
    double last_s = NAN;
    for (guint i = 0; i < track->energy->len && energy_row(track, i)->at_s < until_s; i++) {
        if (!is_step(track, i, sensor))
            continue;
        double gap_s = energy_row(track, i)->at_s - last_s;
        if (known(gap_s))
            g_array_append_val(gaps, gap_s);
        last_s = energy_row(track, i)->at_s;
    }
    return gaps->len >= 2 ? median_of(gaps) : NAN;
}

/* NULL for a sensor that never answered. */
static json_t *describe_sensor(const Track *track, Sensor sensor, const Timeline *timeline)
{
    Spread spread = {0};
    unsigned changes = 0, falls = 0;
    for (guint i = 0; i < track->energy->len; i++) {
        double value = energy_row(track, i)->value[sensor];
        spread_add(&spread, value);
        changes += is_step(track, i, sensor);
        falls += i > 0 && is_below(value, energy_row(track, i - 1)->value[sensor]);
    }
    if (spread.count == 0)
        return NULL;
    json_t *object = json_object();
    json_put(object, "readings", (double)spread.count);
    json_put(object, "failures", (double)(track->energy->len - spread.count));
    json_put(object, "changes", changes);
    if (sensor == SENSOR_COUNTER)
        json_put(object, "falls", falls);
    double fast_s = period_s(track, sensor, timeline->began_s + TRACE_FAST_S);
    put_rounded(object, "period_s", known(fast_s) ? fast_s : period_s(track, sensor, INFINITY));
    put_rounded(object, "min", spread_min(&spread));
    put_rounded(object, "max", spread_max(&spread));
    return object;
}

static json_t *describe_sensors(const Track *track, const Timeline *timeline)
{
    json_t *object = json_object();
    for (Sensor sensor = 0; sensor < SENSOR_COUNT; sensor++)
        json_object_set_new(object, SENSOR_KEYS[sensor],
                            describe_sensor(track, sensor, timeline) ?: json_null());
    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(double));
    for (guint i = 0; i < track->energy->len; i++)
        g_array_append_vals(times, &energy_row(track, i)->took_s, 1);
    put_rounded(object, "reading_time_s", median_of(times));
    return object;
}

/* Where there is no utilisation to go by, the command is taken to be the load. */
static Phase phase_at(const MetricRow *row, double at_s, const Timeline *timeline)
{
    bool is_busy = at_s >= timeline->command_start_s && at_s < timeline->command_end_s;
    if (row && known(row->value[METRIC_GPU_UTIL]))
        is_busy = row->value[METRIC_GPU_UTIL] >= TRACE_BUSY_PCT;
    if (is_busy)
        return PHASE_BUSY;
    return row && row->has_compute_process ? PHASE_HOLDING : PHASE_IDLE;
}

/* The spans in which a phase was steady. */
static GArray *find_spans(const Track *track, Phase wanted, const Timeline *timeline)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(Span));
    Span span = {-INFINITY, INFINITY};
    Phase phase = PHASE_WHOLE;
    for (guint i = 0, next = 0; wanted != PHASE_WHOLE && i < track->energy->len; i++) {
        double at_s = energy_row(track, i)->at_s;
        while (next < track->metrics->len && metric_row(track, next)->at_s <= at_s)
            next++;
        Phase now = phase_at(next > 0 ? metric_row(track, next - 1) : NULL, at_s, timeline);
        if (i > 0 && now != phase) {
            if (phase == wanted)
                g_array_append_vals(spans, &(Span){span.from_s, at_s - NOTICED_AFTER_S}, 1);
            span.from_s = at_s + SETTLE_S;
        }
        phase = now;
    }
    if (phase == wanted)
        g_array_append_val(spans, span);
    return spans;
}

static bool is_within(Span span, double at_s)
{
    return at_s >= span.from_s && at_s <= span.to_s;
}

typedef struct {
    double seconds[SENSOR_COUNT], joules[SENSOR_COUNT];
    double span_s, unsure_s; /* the second is how far the counter's steps may be from its ends */
} Integrals;

/* How long the time is within which the step that a row shows has happened. */
static double step_window_s(const Track *track, guint index)
{
    const EnergyRow *row = energy_row(track, index);
    return row->at_s + row->took_s - energy_row(track, index - 1)->at_s;
}

/* From the span's first step of the counter to its last, so that the counter has whole periods. */
static void integrate(const Track *track, Span span, Integrals *sum)
{
    guint first = G_MAXUINT, last = 0, first_step = G_MAXUINT, last_step = 0;
    for (guint i = 0; i < track->energy->len; i++) {
        if (!is_within(span, energy_row(track, i)->at_s))
            continue;
        first = MIN(first, i);
        last = i;
        if (is_step(track, i, SENSOR_COUNTER)) {
            first_step = MIN(first_step, i);
            last_step = i;
        }
    }
    if (first_step < last_step) {
        first = first_step;
        last = last_step;
        sum->unsure_s += step_window_s(track, first) + step_window_s(track, last);
    }
    for (guint i = first; i < last; i++) {
        const EnergyRow *row = energy_row(track, i), *next = energy_row(track, i + 1);
        double step_s = next->at_s - row->at_s;
        sum->span_s += step_s;
        for (Sensor sensor = 0; sensor < SENSOR_COUNT; sensor++) {
            double joules = sensor == SENSOR_COUNTER ? next->value[sensor] - row->value[sensor]
                                                     : next->value[sensor] * step_s;
            if (known(joules) && joules >= 0) {
                sum->joules[sensor] += joules;
                sum->seconds[sensor] += step_s;
            }
        }
    }
}

static bool is_in_spans(const GArray *spans, double at_s)
{
    for (guint i = 0; i < spans->len; i++)
        if (is_within(g_array_index(spans, Span, i), at_s))
            return true;
    return false;
}

static json_t *describe_reasons(unsigned mask)
{
    g_autoptr(GString) names = g_string_new(NULL);
    throttle_append(names, mask, ",");
    return json_string(names->str);
}

/* NULL for a metric that was never known. Reasons are given as all that were seen. */
static json_t *describe_metric(const Track *track, Metric metric, const GArray *spans)
{
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(double));
    Spread spread = {0};
    unsigned mask = 0;
    for (guint i = 0; i < track->metrics->len; i++) {
        double value = metric_row(track, i)->value[metric];
        if (!known(value) || !is_in_spans(spans, metric_row(track, i)->at_s))
            continue;
        g_array_append_val(values, value);
        spread_add(&spread, value);
        if (METRICS[metric].kind == METRIC_REASONS)
            mask |= (unsigned)value;
    }
    if (values->len == 0 || METRICS[metric].kind == METRIC_TOTAL)
        return NULL;
    if (METRICS[metric].kind == METRIC_REASONS)
        return describe_reasons(mask);
    json_t *object = json_object();
    put_rounded(object, "median", median_of(values));
    put_rounded(object, "min", spread_min(&spread));
    put_rounded(object, "max", spread_max(&spread));
    return object;
}

/* Null for a phase that was too short to tell anything. */
static json_t *describe_phase(const Track *track, Phase phase, const Timeline *timeline)
{
    g_autoptr(GArray) spans = find_spans(track, phase, timeline);
    Integrals sum = {0};
    for (guint i = 0; i < spans->len; i++)
        integrate(track, g_array_index(spans, Span, i), &sum);
    if (sum.span_s < NOTICED_AFTER_S)
        return json_null();
    json_t *object = json_object(), *metrics = json_object();
    put_rounded(object, "span_s", sum.span_s);
    put_rounded(object, "counter_w", sum.joules[SENSOR_COUNTER] / sum.seconds[SENSOR_COUNTER]);
    put_rounded(object, "counter_error_pct", 100 * sum.unsure_s / sum.span_s);
    for (Sensor sensor = SENSOR_POWER; sensor < SENSOR_COUNT; sensor++)
        put_rounded(object, SENSOR_KEYS[sensor], sum.joules[sensor] / sum.seconds[sensor]);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        json_t *summary = describe_metric(track, metric, spans);
        if (summary)
            json_object_set_new(metrics, METRICS[metric].key, summary);
    }
    json_object_set_new(object, "metrics", metrics);
    return object;
}

/* A column of evenly chosen rows, unless all are unknown. `offset` is that of a double in a row. */
static void put_column(json_t *table, const char *key, GArray *rows, size_t offset, double origin)
{
    g_autoptr(json_t) column = json_array();
    bool is_empty = true;
    for (guint i = 0; i < rows->len; i += 1 + (rows->len - 1) / MOST_SERIES_ROWS) {
        const void *cell = rows->data + (size_t)i * g_array_get_element_size(rows) + offset;
        double value = *(const double *)cell - origin;
        is_empty &= !known(value);
        json_array_append_new(column, json_quantity(round(value * 1e3) / 1e3));
    }
    if (!is_empty)
        json_object_set(table, key, column);
}

/* The fast rows of the first seconds would crowd out the rest. */
static GArray *thin_out(const Track *track)
{
    static const double LEAST_STEP_S = 0.1;
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(EnergyRow));
    double due_s = -INFINITY;
    for (guint i = 0; i < track->energy->len; i++)
        if (energy_row(track, i)->at_s >= due_s) {
            g_array_append_vals(rows, energy_row(track, i), 1);
            due_s = energy_row(track, i)->at_s + LEAST_STEP_S;
        }
    return rows;
}

static json_t *describe_series(const Track *track, const Timeline *timeline)
{
    json_t *energy = json_object(), *metrics = json_object();
    g_autoptr(GArray) rows = thin_out(track);
    put_column(energy, "time_s", rows, offsetof(EnergyRow, at_s), timeline->began_s);
    for (Sensor sensor = 0; sensor < SENSOR_COUNT; sensor++)
        put_column(energy, SENSOR_KEYS[sensor], rows,
                   offsetof(EnergyRow, value) + sensor * sizeof(double), 0);
    put_column(metrics, "time_s", track->metrics, offsetof(MetricRow, at_s), timeline->began_s);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (METRICS[metric].kind == METRIC_QUANTITY)
            put_column(metrics, METRICS[metric].key, track->metrics,
                       offsetof(MetricRow, value) + metric * sizeof(double), 0);
    return json_pack("{so so}", "sensors", energy, "metrics", metrics);
}

void record_summarise(json_t *object, const Track *track, const Timeline *timeline)
{
    json_t *phases = json_object();
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        json_object_set_new(phases, PHASE_KEYS[phase], describe_phase(track, phase, timeline));
    json_object_set_new(object, "sensors", describe_sensors(track, timeline));
    json_object_set_new(object, "phases", phases);
    json_object_set_new(object, "series", describe_series(track, timeline));
}
