#include "commands/study/gpu_tally.h"

#include "commands/study/notes.h"

static const double ASSUMED_INTERVAL_S = 1;

/* A monitor starts a little after its job and ends a little before. */
static const double LEAST_COVER = 0.8;

void gpu_tally_clear(GpuTally *tally)
{
    g_clear_pointer(&tally->timeline, timeline_free);
    g_clear_pointer(&tally->gpu_set, log_gpu_set_free);
    g_free(tally->first_bad);
}

static double unix_time_s(GpuTally *tally, const LogTime *time)
{
    tally->lacks_dates |= !time->has_date;
    tally->assumes_zone |= time->has_date && !time->is_unix;
    if (time->is_unix || !time->has_date)
        return time->is_unix ? time->time_s : NAN;
    Instants instants = zone_instants(tally->request->meter.hints.zone, time->wall_s);
    return instants.early_s < tally->job->span.from_s ? instants.late_s : instants.early_s;
}

static double share_within(Span span, double end_s, double seconds)
{
    double shared_s = MIN(end_s, span.to_s) - MAX(end_s - seconds, span.from_s);
    return known(end_s) && shared_s > 0 ? shared_s / seconds : 0;
}

static void take_step(const TimelineStep *step, void *data)
{
    /* nvidia-smi takes less than this to go from one GPU to the next. */
    const double within_tick_s = 0.05;
    GpuTally *tally = data;
    double end_s = unix_time_s(tally, &step->sample->time);
    Span job = tally->job->span;
    if (!tally->cuts_to_job || (end_s >= job.from_s && end_s <= job.to_s)) {
        spread_add(&tally->power_w, step->sample->value[LOG_POWER]);
        tally->rows++;
        tally->breaks +=
            step->kind != STEP_JOINED && step->kind != STEP_START && !step->is_duplicate_break;
        tally->repeats += step->kind == STEP_JOINED && step->seconds < within_tick_s;
    }
    if (!known(step->energy_j))
        return;
    double counted = tally->cuts_to_job ? share_within(job, end_s, step->seconds) : 1;
    double inside = share_within(tally->window, end_s, step->seconds);
    tally->energy_j += counted * step->energy_j;
    tally->measured_s += counted * step->seconds;
    tally->window_j += inside * step->energy_j;
    tally->window_s += inside * step->seconds;
}

static const LogGpu *find_gpu(GpuTally *tally, const LogRow *row)
{
    tally->gpu_set = tally->gpu_set ?: log_gpu_set_new();
    bool is_anonymous = row->index < 0 && row->id.length == 0;
    tally->is_anonymous |= is_anonymous;
    if (!is_anonymous || tally->request->gpus_per_node == 0)
        return log_gpu_set_find(tally->gpu_set, row);
    LogRow numbered = *row;
    numbered.index = (int)(tally->turn++ % tally->request->gpus_per_node);
    return log_gpu_set_find(tally->gpu_set, &numbered);
}

void gpu_tally_add(GpuTally *tally, const LogRow *row)
{
    const LogGpu *gpu = find_gpu(tally, row);
    if (!gpu) {
        tally->is_overfull = true;
        return;
    }
    tally->gpus = MAX(tally->gpus, gpu->number + 1);
    tally->hosts = MAX(tally->hosts, gpu->host_number + 1);
    if (known(row->sample.time.time_s)) {
        if (!tally->timeline)
            tally->timeline = timeline_new(tally->request->interval_s, take_step, tally);
        timeline_add(tally->timeline, gpu, &row->sample);
        return;
    }
    double power_w = row->sample.value[LOG_POWER];
    tally->rows++;
    tally->lacks_dates = true;
    spread_add(&tally->power_w, power_w);
    tally->untimed_w += known(power_w) ? power_w : 0;
}

static double interval_s(const GpuTally *tally)
{
    return known(tally->request->interval_s) ? tally->request->interval_s : ASSUMED_INTERVAL_S;
}

/* Where rows name no GPU, only their number can tell how many there were. NAN if it does not. */
static double count_gpus(const GpuTally *tally)
{
    if (!tally->is_anonymous || tally->request->gpus_per_node)
        return (double)tally->gpus / tally->hosts;
    if (tally->timeline)
        return tally->repeats * 3 < tally->rows ? (double)tally->gpus / tally->hosts : NAN;
    Span job = tally->job->span;
    double gpus = (double)tally->rows * interval_s(tally) / (job.to_s - job.from_s) / tally->hosts;
    return round(gpus) >= 1 && fabs(gpus - round(gpus)) < 0.25 ? round(gpus) : NAN;
}

static void note_problems(const GpuTally *tally, const char *name, const NodeUse *use,
                          GArray *notes)
{
    if (!tally->timeline && !known(tally->request->interval_s))
        study_notes_add(notes,
                        "%s has no times, so 1 s between samples is assumed; give --interval if "
                        "it is otherwise",
                        name);
    if (!tally->timeline && tally->is_anonymous && !tally->request->gpus_per_node)
        study_notes_add(notes, "%s names no GPUs; %g a node fit the job's length", name, use->gpus);
    if (tally->cuts_to_job && tally->assumes_zone && !tally->request->names_zone)
        study_notes_add(notes,
                        "%s is cut to each job by times that name no zone, and are read in this "
                        "machine's; give --timezone if that is wrong",
                        name);
    if (tally->bad_rows)
        study_notes_add(notes, "%s: skipped %" G_GUINT64_FORMAT " bad rows; in the first, %s", name,
                        tally->bad_rows, tally->first_bad);
    if (tally->power_w.count < tally->rows)
        study_notes_add(notes, "%s: GPU energy leaves out rows in which power is unknown", name);
    if (tally->breaks)
        study_notes_add(notes, "%s: GPU energy leaves out a gap or a jump of the clock", name);
    if (tally->repeats * 3 >= tally->rows)
        study_notes_add(notes, "%s repeats its times; if they were rounded, give --interval", name);
    double logged_s = tally->timeline ? tally->measured_s : (double)tally->rows * interval_s(tally);
    double cover =
        logged_s / (use->gpus * tally->hosts) / (tally->job->span.to_s - tally->job->span.from_s);
    if (cover < LEAST_COVER || cover > 1 / LEAST_COVER)
        study_notes_add(notes, "%s covers %.0f%% of its job's length, and so does the GPU energy",
                        name, 100 * cover);
}

bool gpu_tally_finish(GpuTally *tally, const char *name, NodeUse *use, GArray *notes,
                      GError **error)
{
    if (tally->is_overfull)
        return error_fail(error, "%s has more GPUs than the limit of %d", name, LOG_GPU_LIMIT);
    if (tally->timeline)
        timeline_finish(tally->timeline);
    if (tally->cuts_to_job && (tally->lacks_dates || tally->rows == 0))
        return error_fail(error, "%s is also the GPU log of another clock limit, and has %s", name,
                          tally->lacks_dates ? "no dates to tell them apart by"
                                             : "no sample during this job; check --timezone");
    if (tally->power_w.count == 0 || (tally->timeline && tally->measured_s == 0))
        return error_fail(error, "%s has too few samples of power%s%s", name,
                          tally->first_bad ? "; in its first bad row, " : "",
                          tally->first_bad ?: "");
    double gpus = count_gpus(tally);
    if (!known(gpus))
        return error_fail(error, "%s does not tell its GPUs apart; give --gpus-per-node", name);

    *use = (NodeUse){
        .gpus = gpus,
        .energy_j = (tally->energy_j + tally->untimed_w * interval_s(tally)) / tally->hosts,
        .mean_w = gpus * spread_mean(&tally->power_w),
    };
    double window_s = (tally->window.to_s - tally->window.from_s) * tally->gpus;
    bool covers_window = tally->window_s >= LEAST_COVER * window_s;
    use->window_w = covers_window     ? gpus * tally->window_j / tally->window_s
                    : tally->timeline ? gpus * tally->energy_j / tally->measured_s
                                      : use->mean_w;
    if (tally->timeline && !covers_window && tally->lacks_dates)
        study_notes_add(notes,
                        "the times in %s have no dates, so energy per unit of work goes by the "
                        "whole log",
                        name);
    else if (tally->timeline && !covers_window)
        study_notes_add(notes,
                        "the times in %s do not cover the jobs' overlap, so energy per unit of "
                        "work goes by the whole log%s",
                        name, tally->assumes_zone ? "; check --timezone" : "");
    note_problems(tally, name, use, notes);
    return true;
}
