/* What a meter log says about one window of time. */
#include "logs/meter_log.h"
#include "logs/meter_series.h"
#include "logs/timeline.h"
#include "optimize/stats.h"

/* Samples on each side of a window that also count towards the usual step. Without them, a hole
 * that fills the window would look usual. */
enum { NEIGHBOURS = 9 };

static const MeterSample *sample_at(const MeterLog *log, guint index)
{
    return &g_array_index(log->samples, MeterSample, index);
}

/* Of samples or of readings, which both begin with their time. */
static guint count_before(const void *items, guint count, size_t size, double unix_s)
{
    guint low = 0, high = count;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (*(const double *)((const char *)items + middle * size) < unix_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static double usual_step_s(const MeterLog *log, guint first, guint last)
{
    first -= MIN(first, NEIGHBOURS);
    last = MIN(last + NEIGHBOURS, log->samples->len - 1);
    g_autofree double *steps_s = g_new(double, last - first + 1);
    for (guint i = first; i < last; i++)
        steps_s[i - first] = sample_at(log, i + 1)->unix_s - sample_at(log, i)->unix_s;
    return spacing_estimate(steps_s, last - first, NAN);
}

/* The power at a sample; for a counter, in the step after it. */
static double power_w(const MeterLog *log, guint index)
{
    const MeterSample *at = sample_at(log, index);
    return log->counts_energy ? (at[1].value - at->value) / (at[1].unix_s - at->unix_s) : at->value;
}

static void find_median(const MeterLog *log, guint first, guint end, MeterWindow *result)
{
    guint count = end - first;
    g_autofree double *watts = g_new(double, count);
    for (guint i = 0; i < count; i++)
        watts[i] = power_w(log, first + i);
    result->median_w = stats_median(watts, count);
}

static bool fail_for_hole(const MeterLog *log, const char *who, Span hole, GError **error)
{
    return error_fail(error,
                      "%s has a hole of %s after %s; if its samples may be that far apart, "
                      "allow it with --meter-gap",
                      who, units_duration(hole.to_s - hole.from_s).text,
                      zone_label(log->zone, hole.from_s).text);
}

static bool check_outage(const MeterLog *log, const MeterOutage *outage, Span window,
                         GError **error)
{
    /* Idle racks may well read the same until the jobs have loaded them. */
    const double harmless_share = 0.02;
    Span span = outage->span;
    double shared_s = MIN(span.to_s, window.to_s) - MAX(span.from_s, window.from_s);
    bool is_inside = span.from_s >= window.from_s && span.to_s <= window.to_s;
    if (shared_s <= 0 || (outage->kind == OUTAGE_SILENT && log->counts_energy && is_inside))
        return true;
    if (outage->kind == OUTAGE_FROZEN && shared_s < harmless_share * (window.to_s - window.from_s))
        return true;
    g_autofree char *who = g_strdup_printf("%s: %s", log->name, outage->meter);
    if (outage->kind == OUTAGE_FROZEN)
        return error_fail(error,
                          "%s is frozen: it repeats one reading for %s after %s, which is a hole; "
                          "if the load was really that steady, give --meter-steady",
                          who, units_duration(span.to_s - span.from_s).text,
                          zone_label(log->zone, span.from_s).text);
    if (outage->kind == OUTAGE_RESET)
        return error_fail(error, "%s goes back at %s, so the energy just before is unknown", who,
                          zone_label(log->zone, span.to_s).text);
    if (isfinite(span.to_s - span.from_s))
        return fail_for_hole(log, who, span, error);
    bool has_ended = isfinite(span.from_s);
    return error_fail(
        error, "%s has no readings %s %s; choose the meters with --meter-columns", who,
        has_ended ? "after" : "before",
        zone_label(log->zone, has_ended ? span.from_s : MIN(span.to_s, window.to_s)).text);
}

static bool add_step(const MeterLog *log, const MeterSample *from, Span window, MeterWindow *result,
                     GError **error)
{
    const MeterSample *to = from + 1;
    double step_s = to->unix_s - from->unix_s;
    if (!known(from->value + to->value))
        return error_fail(error,
                          "%s has different readings for %s; give each time one row, with its "
                          "seconds, or name the column that tells meters apart with --meter-name",
                          log->name,
                          zone_label(log->zone, (known(to->value) ? from : to)->unix_s).text);
    if (!log->counts_energy && meter_log_is_hole(log, result->usual_step_s, step_s))
        return fail_for_hole(log, log->name, (Span){from->unix_s, to->unix_s}, error);
    double start_s = MAX(from->unix_s, window.from_s) - from->unix_s;
    double end_s = MIN(to->unix_s, window.to_s) - from->unix_s;
    double slope = (to->value - from->value) / step_s;
    if (log->counts_energy) {
        result->energy_j += slope * (end_s - start_s);
        return true;
    }
    result->energy_j += (from->value + slope * (start_s + end_s) / 2) * (end_s - start_s);
    result->longest_step_s = MAX(result->longest_step_s, step_s);
    return true;
}

static bool fail_to_cover(const MeterLog *log, Span window, const char *cause, GError **error)
{
    return error_fail(
        error, "%s %s from %s to %s; its rows run from %s to %s%s", log->name, cause,
        zone_label(log->zone, window.from_s).text, zone_label(log->zone, window.to_s).text,
        zone_label(log->zone, log->whole.from_s).text, zone_label(log->zone, log->whole.to_s).text,
        log->assumes_zone ? ", unless --timezone says otherwise" : "");
}

static bool allow_for_counter_steps(const MeterLog *log, Span window, MeterWindow *result,
                                    GError **error)
{
    const double least_steps = 20;
    if (result->energy_j <= least_steps * log->resolution)
        return error_fail(error,
                          "%s counts only %s kWh in the %s after %s, in steps of %s kWh; it is "
                          "frozen, or so coarse that it needs longer jobs",
                          log->name, units_significant(result->energy_j / JOULES_PER_KWH).text,
                          units_duration(window.to_s - window.from_s).text,
                          zone_label(log->zone, window.from_s).text,
                          units_significant(log->resolution / JOULES_PER_KWH).text);
    result->error_j = log->resolution;
    /* The single steps of a coarse counter say little about the power. */
    if (result->median_w * result->usual_step_s <= least_steps * log->resolution)
        result->median_w = result->mean_w;
    return true;
}

bool meter_log_window(const MeterLog *log, Span window, MeterWindow *result, GError **error)
{
    guint inside =
        count_before(log->samples->data, log->samples->len, sizeof(MeterSample), window.from_s);
    guint beyond = count_before(log->samples->data, log->samples->len, sizeof(MeterSample),
                                nextafter(window.to_s, INFINITY));
    *result = (MeterWindow){.samples = beyond - inside};
    bool is_within_log = window.from_s >= log->whole.from_s && window.to_s <= log->whole.to_s;
    for (guint i = 0; is_within_log && i < log->outages->len; i++)
        if (!check_outage(log, &g_array_index(log->outages, MeterOutage, i), window, error))
            return false;
    if (inside >= beyond)
        return fail_to_cover(log, window, "has no sample", error);
    bool cuts_start = sample_at(log, inside)->unix_s > window.from_s;
    bool cuts_end = sample_at(log, beyond - 1)->unix_s < window.to_s;
    if ((cuts_start && inside == 0) || (cuts_end && beyond == log->samples->len))
        return fail_to_cover(log, window, "covers only part of the time", error);

    guint first = inside - cuts_start, last = beyond - 1 + cuts_end;
    if (first == last)
        return fail_to_cover(log, window, "has no energy to give for the instant", error);
    result->usual_step_s = usual_step_s(log, first, last);
    for (guint i = first; i < last; i++)
        if (!add_step(log, sample_at(log, i), window, result, error))
            return false;
    result->mean_w = result->energy_j / (window.to_s - window.from_s);
    if (log->counts_energy) {
        find_median(log, first, last, result);
        return allow_for_counter_steps(log, window, result, error);
    }
    find_median(log, inside, beyond, result);
    result->error_j = log->resolution / 2 * (window.to_s - window.from_s);
    return true;
}

MeterLevel meter_log_level(const MeterLog *log, guint index, Span window)
{
    const Meter *meter = log->meters->pdata[index];
    Spread watts = {0};
    double last_w = NAN;
    for (guint i =
             count_before(meter->readings, meter->count, sizeof *meter->readings, window.from_s);
         i < meter->count && meter->readings[i].unix_s <= window.to_s; i++)
        spread_add(&watts, last_w = meter->readings[i].value);
    bool is_flat = watts.count > 1 && watts.min == watts.max && watts.min > 0;
    return (MeterLevel){.mean_w = is_flat ? watts.min : spread_mean(&watts),
                        .last_w = last_w,
                        .least_w = watts.count > 0 ? watts.min : NAN,
                        .is_as_at_start = is_flat && watts.min == meter->readings[0].value,
                        .is_flat = is_flat,
                        .step_w = meter->resolution,
                        .flickers = meter->flickers};
}

bool meter_log_follows_load(const MeterLog *log, guint index)
{
    return ((const Meter *)log->meters->pdata[index])->follows_load;
}
