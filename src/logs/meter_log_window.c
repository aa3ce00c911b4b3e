/* What a meter log says about one window of time. */
#include "logs/meter_log.h"
#include "logs/spacing.h"

/* So that a hole which fills the window is not taken for the meter's habit. */
enum { NEIGHBOURS = 9 };

static const MeterSample *sample_at(const MeterLog *log, guint index)
{
    return &g_array_index(log->samples, MeterSample, index);
}

static guint count_before(const MeterLog *log, double unix_s)
{
    guint low = 0, high = log->samples->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (sample_at(log, middle)->unix_s < unix_s)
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

static int lower_first(const void *left, const void *right)
{
    double a = ((const MeterSample *)left)->power_w, b = ((const MeterSample *)right)->power_w;
    return (a > b) - (a < b);
}

static double median_w(const MeterSample *samples, guint count)
{
    g_autofree MeterSample *sorted = g_memdup(samples, count * sizeof *samples);
    qsort(sorted, count, sizeof *sorted, lower_first);
    return (sorted[(count - 1) / 2].power_w + sorted[count / 2].power_w) / 2;
}

static bool add_step(const MeterLog *log, const MeterSample *from, Span window, MeterWindow *result,
                     GError **error)
{
    const MeterSample *to = from + 1;
    double step_s = to->unix_s - from->unix_s;
    if (!known(from->power_w + to->power_w))
        return error_fail(error,
                          "%s has different readings for %s; give each time one row, with its "
                          "seconds and a column for each meter",
                          log->name,
                          zone_label(log->zone, (known(to->power_w) ? from : to)->unix_s).text);
    if (known(log->gap_s) ? step_s > log->gap_s
                          : !spacing_allows(result->usual_step_s, step_s, true))
        return error_fail(error,
                          "%s has a hole of %s after %s; if the meter may be silent that long, "
                          "allow it with --meter-gap",
                          log->name, units_duration(step_s).text,
                          zone_label(log->zone, from->unix_s).text);
    double start_s = MAX(from->unix_s, window.from_s) - from->unix_s;
    double end_s = MIN(to->unix_s, window.to_s) - from->unix_s;
    double slope = (to->power_w - from->power_w) / step_s;
    result->energy_j += (from->power_w + slope * (start_s + end_s) / 2) * (end_s - start_s);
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

bool meter_log_window(const MeterLog *log, Span window, MeterWindow *result, GError **error)
{
    guint inside = count_before(log, window.from_s);
    guint beyond = count_before(log, nextafter(window.to_s, INFINITY));
    *result = (MeterWindow){.samples = beyond - inside};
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
    result->median_w = median_w(sample_at(log, inside), result->samples);
    return true;
}
