#include "measure/series.h"

#include <unistd.h>

void series_free(Series *series)
{
    usage_clear(&series->usage);
    g_ptr_array_unref(series->runs);
    g_free(series);
}

static bool is_whole(const Run *run)
{
    return run->outcome.status == 0 && !run->outcome.stop_signal;
}

Series *series_measure(Rig *rig, const JobSpec *spec, unsigned warmups, unsigned repeats,
                       GError **error)
{
    g_autoptr(Series) series = g_new0(Series, 1);
    usage_init(&series->usage, rig);
    series->runs = g_ptr_array_new_with_free_func((GDestroyNotify)run_free);
    off_t input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    for (unsigned number = 0; number < warmups + repeats; number++) {
        if (number > 0 && input_start >= 0)
            lseek(STDIN_FILENO, input_start, SEEK_SET);
        g_autoptr(GError) cause = NULL;
        g_autoptr(Run) run = rig_measure(rig, spec, series->runs->len ? &cause : error);
        if (cause) {
            spec->notify("%s", cause->message);
            series->status = cause->code;
            break;
        }
        if (!run)
            return NULL;
        usage_add(&series->usage, run);
        bool whole = is_whole(run), last = number + 1 == warmups + repeats;
        if (whole && number < warmups) {
            series->warmups++;
            continue;
        }
        series->counted += whole || series->runs->len == 0;
        series->status = run->outcome.status;
        if (!whole && !last && series->status == 0)
            series->status = 128 + run->outcome.stop_signal;
        g_ptr_array_add(series->runs, g_steal_pointer(&run));
        if (!whole)
            break;
    }
    return g_steal_pointer(&series);
}

double series_value(const Series *series, const Run *run, RunValue which, guint item)
{
    Totals totals = totals_of(run, &series->usage);
    switch (which) {
    case RUN_TIME:
        return run->time_s;
    case RUN_GPU_ENERGY:
        return totals.gpu_j;
    case RUN_HOST_ENERGY:
        return totals.host_j;
    case RUN_TOTAL_ENERGY:
        return totals.total_j;
    case RUN_GPU_POWER:
        return totals.gpu_j / run->time_s;
    case RUN_HOST_POWER:
        return totals.host_j / run->time_s;
    case RUN_TOTAL_POWER:
        return totals.total_j / run->time_s;
    case RUN_ONE_GPU_ENERGY:
        return run->gpus[item].energy.joules;
    case RUN_ONE_GPU_POWER:
        return run->gpus[item].energy.joules / run->time_s;
    case RUN_METER_ENERGY:
        return run->meters[item].joules;
    case RUN_FIGURE:
        return run->figures[item];
    case RUN_FIGURE_PER_JOULE:
        return totals.total_j > 0 ? run->figures[item] / totals.total_j : NAN;
    case RUN_FIGURE_PER_WATT:
        return totals.total_j > 0 ? run->figures[item] / totals.total_j * run->time_s : NAN;
    }
    return NAN;
}

Estimate series_estimate(const Series *series, RunValue which, guint item)
{
    g_autofree double *values = g_new(double, series->counted);
    for (guint i = 0; i < series->counted; i++)
        values[i] = series_value(series, series->runs->pdata[i], which, item);
    return stats_estimate(values, series->counted);
}

GpuRun series_gpu(const Series *series, guint gpu)
{
    GpuRun all = {.job_mem_mib = NAN};
    for (guint i = 0; i < series->counted; i++) {
        const GpuRun *one = &((const Run *)series->runs->pdata[i])->gpus[gpu];
        spread_merge(&all.mem_used_mib, &one->mem_used_mib);
        spread_merge(&all.util_pct, &one->util_pct);
        spread_merge(&all.clock_mhz, &one->clock_mhz);
        all.job_mem_mib = fmax(all.job_mem_mib, one->job_mem_mib);
        all.energy.source |= one->energy.source;
        all.lost |= one->lost;
    }
    return all;
}

Mark series_marks(const Series *series)
{
    Mark marks = 0;
    for (guint i = 0; i < series->counted; i++)
        marks |= totals_of(series->runs->pdata[i], &series->usage).marks;
    return marks;
}
