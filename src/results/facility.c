#include "results/facility.h"

#include "base/clock.h"
#include "job/totals.h"
#include "render/style.h"

static Span span_of(const StoredRun *run)
{
    return (Span){run->started_unix_s, run->started_unix_s + run->span_s};
}

static int by_start(const void *a, const void *b)
{
    double left = (*(StoredRun *const *)a)->started_unix_s,
           right = (*(StoredRun *const *)b)->started_unix_s;
    return (left > right) - (left < right);
}

/* Adds to each run's entry the time that others ran beside it. */
static bool find_overlaps(const GPtrArray *runs, double *beside_s, GError **error)
{
    for (guint i = 0; i < runs->len; i++) {
        const StoredRun *run = runs->pdata[i];
        for (guint j = i + 1; j < runs->len; j++) {
            const StoredRun *later = runs->pdata[j];
            double shared_s = fmin(span_of(run).to_s, span_of(later).to_s) - later->started_unix_s;
            if (later->started_unix_s >= span_of(run).to_s)
                break;
            if (later->point != run->point)
                return error_fail(
                    error,
                    "--meter: runs at different settings overlapped, at %s, and a meter cannot "
                    "tell them apart; run one block at a time",
                    clock_local_label(later->started_unix_s).text);
            beside_s[i] += shared_s;
            beside_s[j] += shared_s;
        }
    }
    return true;
}

/* The meter feeds the GPUs, so it cannot give less; the margin is for the error of both. */
static bool is_below_gpus(const StoredRun *run, double margin)
{
    return run->total_energy_j < margin * run->gpu_energy_j;
}

static bool meter_run(StoredRun *run, double beside_s, const MeterLog *log, MeterWindow *window,
                      GError **error)
{
    g_autoptr(GError) cause = NULL;
    Span span = span_of(run);
    if (!meter_log_window(log, span, window, &cause)) {
        bool is_between_samples =
            window->samples == 0 && span.from_s > log->whole.from_s && span.to_s < log->whole.to_s;
        return error_fail(error, "%s%s", cause->message,
                          is_between_samples ? "; a slow meter needs a longer --min-time" : "");
    }
    run->total_energy_j = window->mean_w * run->time_s * run->span_s / (run->span_s + beside_s);
    run->energy_error_j = NAN;
    run->energy_covers = FACILITY_COVERS;
    run->marks &= ~MARK_PARTIAL;
    run->marks |= run->span_s < 10 * window->usual_step_s ? MARK_TOO_SHORT : 0;
    if (log->assumes_watts && is_below_gpus(run, 0.5))
        return error_fail(error,
                          "%s gives %s W where the GPUs alone took %s W; name its unit with "
                          "--meter-unit, or its decimal mark with --decimal",
                          log->name, units_significant(window->mean_w).text,
                          units_significant(run->gpu_energy_j / run->time_s).text);
    return true;
}

static bool meter_runs(const GPtrArray *runs, const double *beside_s, const MeterLog *log,
                       GError **error)
{
    guint too_low = 0;
    double bridged_s = 0;
    for (guint i = 0; i < runs->len; i++) {
        StoredRun *run = runs->pdata[i];
        MeterWindow window;
        if (run->outcome != OUTCOME_OK)
            continue;
        if (!meter_run(run, beside_s[i], log, &window, error)) {
            g_prefix_error(error, "run %" G_GINT64_FORMAT ": ", run->id);
            return false;
        }
        too_low += is_below_gpus(run, 0.9);
        if (meter_window_lacks_samples(&window))
            bridged_s = fmax(bridged_s, window.longest_step_s);
    }
    if (too_low)
        style_message("%s gives less power than the GPUs alone took, in %u of the runs; check "
                      "--meter-columns and --timezone",
                      log->name, too_low);
    if (bridged_s > 0)
        style_message("%s lacks samples, so power is interpolated over %s at most", log->name,
                      units_duration(bridged_s).text);
    return true;
}

bool facility_apply(StoredExperiment *experiment, const char *path, const MeterLogOptions *options,
                    GError **error)
{
    if (!g_strcmp0(experiment->record.kind, "study"))
        return error_usage(error, "--meter: a study's energy is already that of its meters");
    g_autoptr(GPtrArray) runs = g_ptr_array_new();
    Span whole = {INFINITY, -INFINITY};
    for (guint i = 0; i < experiment->runs->len; i++) {
        StoredRun *run = &g_array_index(experiment->runs, StoredRun, i);
        if (!(run->span_s > 0))
            continue;
        g_ptr_array_add(runs, run);
        whole =
            (Span){fmin(whole.from_s, run->started_unix_s), fmax(whole.to_s, span_of(run).to_s)};
    }
    g_ptr_array_sort(runs, by_start);
    g_autofree double *beside_s = g_new0(double, runs->len);
    g_auto(MeterLogQuery) query = {0};
    if (!meter_log_query_parse(options, &query, error) || !find_overlaps(runs, beside_s, error))
        return false;
    g_autoptr(MeterLog) log = meter_log_open(path, &query, whole, error);
    if (log && log->assumes_zone && !options->timezone)
        style_message(
            "%s: its times name no zone, and are read in this machine's; --timezone gives another",
            path);
    /* Its own sentence is about the energy that it measured itself. */
    experiment->conclusion = NULL;
    g_clear_pointer(&experiment->tune, g_free);
    return log && meter_runs(runs, beside_s, log, error);
}
