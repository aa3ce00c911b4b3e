#include "experiment/job_gpus.h"

#include "control/recovery.h"
#include "experiment/nodes.h"

bool experiment_has_control(const Experiment *experiment)
{
    return experiment->session || (experiment->nodes && nodes_have_control(experiment->nodes));
}

ControlSummary *experiment_summary(const Experiment *experiment)
{
    if (experiment->nodes)
        return nodes_summary(experiment->nodes);
    if (experiment->session)
        return session_summary(experiment->session);
    ControlSummary *summary = control_summary_new();
    summary->is_ready = true;
    for (guint i = 0; i < experiment->sensors->visible->len; i++) {
        GpuSummary gpu = gpu_summary_of(experiment->sensors->visible->pdata[i]);
        g_array_append_val(summary->gpus, gpu);
    }
    return summary;
}

bool experiment_is_ready(const Experiment *experiment)
{
    g_autoptr(ControlSummary) summary = experiment_summary(experiment);
    return summary->is_ready;
}

bool experiment_adopt(Experiment *experiment, const Usage *usage, GError **error)
{
    if (experiment->nodes)
        return nodes_adopt(experiment->nodes, usage, error);
    return !experiment->session || session_adopt(experiment->session, usage, true, error);
}

bool experiment_demand_statements(const Experiment *experiment, GError **error)
{
    g_autoptr(ControlSummary) summary = experiment_summary(experiment);
    return !summary->doubt || error_fail(error, "%s", summary->doubt);
}

bool experiment_snap(const Experiment *experiment, Knob knob, double *wanted, GError **error)
{
    if (!known(*wanted))
        return true;
    g_autoptr(ControlSummary) summary = experiment_summary(experiment);
    return control_summary_snap(summary, knob, wanted, error);
}

double experiment_clock_limit(const Experiment *experiment)
{
    g_autoptr(ControlSummary) summary = experiment_summary(experiment);
    return summary->limit_mhz;
}

void experiment_limit_clock(Experiment *experiment, Settings *settings)
{
    double limit_mhz = experiment_clock_limit(experiment);
    if (!is_above(settings->value[KNOB_CLOCK], limit_mhz))
        return;
    if (!experiment->has_told_limit)
        experiment->notify("under a lock the GPU runs at %g MHz at most, so %g MHz and every other "
                           "clock above that count as %g",
                           limit_mhz, settings->value[KNOB_CLOCK], limit_mhz);
    experiment->has_told_limit = true;
    settings->value[KNOB_CLOCK] = limit_mhz;
}

bool experiment_restore(Experiment *experiment, GError **error)
{
    if (experiment->nodes)
        return nodes_restore(experiment->nodes, error);
    return !experiment->session || session_release(experiment->session, error);
}

Run *experiment_measure(Experiment *experiment, const RunSpec *spec, const Settings *settings,
                        const Usage *usage, GError **error)
{
    if (experiment->nodes)
        return nodes_measure(experiment->nodes, experiment->sensors, spec, settings, usage, error);
    if (experiment->session)
        return session_measure(experiment->session, spec, settings, usage, error);
    g_autoptr(GPtrArray) left = recovery_left_changed(experiment->sensors->gpus);
    Run *run = run_measure(experiment->sensors, spec, error);
    for (guint i = 0; run && i < experiment->sensors->gpus->len; i++)
        if (g_ptr_array_find(left, experiment->sensors->gpus->pdata[i], NULL) &&
            (usage->gpus[i].visible || run->gpus[i].evidence & SEEN_JOB))
            run->marks |= MARK_LEFTOVER;
    return run;
}

bool experiment_check_gpus(const Experiment *experiment, const Run *run, const Usage *usage,
                           GError **error)
{
    for (guint i = 0; i < experiment->sensors->gpus->len; i++) {
        const Gpu *gpu = experiment->sensors->gpus->pdata[i];
        if (!usage->gpus[i].used || !run->gpus[i].lost ||
            !g_ptr_array_find(experiment->sound, gpu, NULL))
            continue;
        sensor_set_read(experiment->sensors, METRIC_BIT(METRIC_POWER));
        if (gpu->reading.state == GPU_LOST)
            return error_fail(error, "GPU %d was lost in mid-run: %s", gpu->index,
                              gpu->reading.problem);
    }
    return nodes_check_run(run, error);
}

bool experiment_check_unshared(const Experiment *experiment, const Run *run, const Usage *usage,
                               GError **error)
{
    if (!experiment_has_control(experiment) || experiment->allows_shared ||
        !(totals_of(run, usage).marks & MARK_SHARED))
        return true;
    return error_fail(error, "someone else is computing on a part of the job's card, whose energy "
                             "cannot be told from the job's; wait, or give --allow-shared");
}
