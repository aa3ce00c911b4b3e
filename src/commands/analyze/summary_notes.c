#include "commands/analyze/summary_notes.h"

#define NOTE(notes, ...) g_ptr_array_add(notes, g_strdup_printf(__VA_ARGS__))

static Label counted(guint64 count, const char *one, const char *many)
{
    return units_label("%" G_GUINT64_FORMAT " %s", count, count == 1 ? one : many);
}

static void note_input(const Summary *summary, GPtrArray *notes)
{
    const LogSetReport *report = log_set_report(summary->logs);
    if (report->bad_rows > 0)
        NOTE(notes, "skipped %s; the first is %s line %" G_GUINT64_FORMAT ": %s",
             counted(report->bad_rows, "bad row", "bad rows").text, report->first_bad_name,
             report->first_bad_line, report->first_bad_cause);
    if (report->lone_ambiguous_date)
        NOTE(notes, "the date may have its day or its month first, so it is left out; say which "
                    "with --date-order dmy or mdy");
    if (summary->overlaps.count > 0)
        NOTE(notes,
             "%s overlaps another log of the same GPU at %s, and both are counted; give a "
             "recording once, and logs of machines that name no host one at a time",
             (char *)report->names->pdata[summary->overlaps.file],
             log_time_label(&summary->overlaps.time).text);
    if (summary->tally->unreadable > 0)
        NOTE(notes, "skipped %s not of the form 'pid, name, GPU, MiB'",
             counted(summary->tally->unreadable, "process entry", "process entries").text);
}

static void note_times(const Summary *summary, GPtrArray *notes)
{
    guint64 repeats = 0;
    bool lacks_times = false, lacks_steps = false;
    for (guint i = 0; i < summary->gpus->len; i++) {
        const GpuSummary *gpu = summary->gpus->pdata[i];
        repeats += gpu->repeats;
        lacks_steps |= gpu->totals.seconds == 0 && gpu->repeats == 0;
        lacks_times |= gpu->totals.seconds == 0 && !known(gpu->totals.first.time_s);
    }
    if (summary->mixes_gpus)
        NOTE(notes, "energy is unknown: rows come in bursts, as from several GPUs or from rounded "
                    "times; log the index too, or give --interval if times are rounded");
    else if (repeats > 0)
        NOTE(notes,
             "%s the time of the row before, so duration and energy are rough; if the times were "
             "rounded, as by a spreadsheet that drops seconds, give --interval",
             counted(repeats, "row repeats", "rows repeat").text);
    if (lacks_steps)
        NOTE(notes, "duration and energy are unknown for %s; give the spacing with --interval",
             lacks_times ? "a log without times" : "a GPU without two samples in a row");
    if (summary->gaps.count > 0)
        NOTE(notes, "left out %s; the first ends at %s",
             counted(summary->gaps.count, "gap or clock jump", "gaps or clock jumps").text,
             log_time_label(&summary->gaps.time).text);
}

/* A few samples, or unevenly spaced ones, need not stand for the time between them. */
static void note_average(const Summary *summary, GPtrArray *notes)
{
    const double tolerance = 0.1;
    for (guint i = 0; i < summary->gpus->len; i++) {
        const LogTotals *totals = &((const GpuSummary *)summary->gpus->pdata[i])->totals;
        double over_time_w = log_totals_energy_j(totals) / log_totals_duration_s(totals);
        double sampled_w = spread_mean(&totals->value[LOG_POWER]);
        if (totals->methods == METHOD_COUNTER && !log_totals_is_partial(totals) &&
            fabs(sampled_w - over_time_w) > tolerance * over_time_w) {
            NOTE(notes,
                 "averages are of the samples, which miss some of the load: one GPU's give "
                 "%.0f W, and its energy %.0f W; log with a shorter -i",
                 sampled_w, over_time_w);
            return;
        }
    }
}

GPtrArray *summary_notes(const Summary *summary)
{
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    note_input(summary, notes);
    note_times(summary, notes);
    note_average(summary, notes);
    if (summary->all.methods && summary->all.unmeasured_s > 0)
        NOTE(notes, "energy leaves out %s of GPU time in which power is unknown",
             units_duration(summary->all.unmeasured_s).text);
    return notes;
}
