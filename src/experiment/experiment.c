#include "experiment/experiment.h"

#include "control/session_run.h"
#include "experiment/node_runs.h"
#include "slurm/allocation.h"

#include <unistd.h>

bool experiment_choose_control(ExperimentSpec *spec, const char *choice, GError **error)
{
    SessionSpec *session = &spec->session;
    bool asked = !g_strcmp0(choice, "slurm");
    bool possible =
        allocation_is_here() && (session->either || session->knobs == KNOB_BIT(KNOB_CLOCK));
    if (choice && !asked && !g_str_equal(choice, "guardian"))
        return error_usage(error, "--control: '%s' is not guardian or slurm", choice);
    if (asked && !possible)
        return error_usage(
            error, "--control slurm sets only the clock, and only on a node of a Slurm job");
    session->by_slurm = asked || (!choice && possible && getuid() != 0 && !*spec->guardian);
    if (session->by_slurm)
        session->knobs = KNOB_BIT(KNOB_CLOCK);
    return true;
}

static bool start_agents(Experiment *experiment, const char *sysroot, GError **error)
{
    g_ptr_array_set_size(experiment->sensors->gpus, 0);
    g_ptr_array_set_size(experiment->sensors->visible, 0);
    experiment->meters = meters_none();
    sensor_set_change_meters(experiment->sensors, experiment->meters);
    experiment->agents =
        agents_start("node-agent", (char *[]){*sysroot ? "--sysroot" : NULL, (char *)sysroot, NULL},
                     experiment->notify, error);
    return experiment->agents != NULL;
}

static bool open_parts(Experiment *experiment, const ExperimentSpec *spec, GError **error)
{
    experiment->gpus = gpus_open(spec->session.sysroot);
    experiment->sensors = sensor_set_new(experiment->gpus, spec->gpus, spec->environment ?: environ,
                                         spec->meters, spec->metric_specs, error);
    if (!experiment->sensors)
        return false;
    experiment->sound = g_ptr_array_new();
    for (guint i = 0; i < experiment->sensors->gpus->len; i++)
        if (((const Gpu *)experiment->sensors->gpus->pdata[i])->reading.state != GPU_LOST)
            g_ptr_array_add(experiment->sound, experiment->sensors->gpus->pdata[i]);
    if (allocation_job() && !allocation_is_in_step())
        owners_follow_slurm_job(experiment->sensors->owners, allocation_job());
    if (spec->session.knobs) {
        experiment->session = session_new(experiment->sensors, &spec->session,
                                          g_steal_pointer(spec->guardian), error);
        if (!experiment->session)
            return false;
    }
    if (experiment->session && session_guardian(experiment->session) && spec->meters->fix) {
        experiment->meters = meters_open(spec->session.sysroot, guardian_open_meter,
                                         session_guardian(experiment->session));
        sensor_set_change_meters(experiment->sensors, experiment->meters);
    }
    if (spec->store_path) {
        experiment->store = store_open(spec->store_path, true, error);
        if (!experiment->store)
            return false;
    }
    if (allocation_spans_nodes() && spec->all_nodes && !spec->gpus && !experiment->session)
        return start_agents(experiment, spec->session.sysroot, error);
    if (allocation_spans_nodes())
        experiment->notify("only this node is measured, not the rest of the allocation");
    sensor_set_warn(experiment->sensors, experiment->notify);
    return true;
}

Experiment *experiment_open(const ExperimentSpec *spec, GError **error)
{
    g_autoptr(Experiment) experiment = g_new0(Experiment, 1);
    experiment->notify = spec->session.notify;
    return open_parts(experiment, spec, error) ? g_steal_pointer(&experiment) : NULL;
}

void experiment_free(Experiment *experiment)
{
    g_clear_pointer(&experiment->session, session_free);
    g_clear_pointer(&experiment->store, store_free);
    g_clear_pointer(&experiment->sound, g_ptr_array_unref);
    g_clear_pointer(&experiment->sensors, sensor_set_free);
    g_clear_pointer(&experiment->meters, meters_free);
    g_clear_pointer(&experiment->agents, agents_free);
    g_clear_pointer(&experiment->gpus, gpus_free);
    g_free(experiment);
}

bool experiment_restore(Experiment *experiment, GError **error)
{
    if (!experiment->session)
        return true;
    return session_release(experiment->session, error);
}

Run *experiment_measure(Experiment *experiment, const RunSpec *spec, const Settings *settings,
                        const Usage *usage, GError **error)
{
    if (experiment->agents)
        return node_runs_measure(experiment->agents, experiment->sensors, spec, error);
    if (experiment->session)
        return session_measure(experiment->session, spec, settings, usage, error);
    return run_measure(experiment->sensors, spec, error);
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
    return true;
}

bool experiment_snap(const Experiment *experiment, Knob knob, double *wanted, GError **error)
{
    if (!experiment->session || !known(*wanted))
        return true;
    g_autoptr(GPtrArray) controls = session_controls(experiment->session);
    double asked = *wanted;
    for (guint i = controls->len; i-- > 0;)
        if (!gpu_control_snap(controls->pdata[i], knob, asked, wanted, error))
            return false;
    return true;
}
