#include "experiment/experiment.h"

#include "control/session_run.h"
#include "experiment/node_runs.h"
#include "slurm/allocation.h"

#include <unistd.h>

bool lab_choose_control(LabSpec *spec, const char *choice, GError **error)
{
    HoldSpec *hold = &spec->hold;
    bool asked = !g_strcmp0(choice, "slurm");
    bool possible = allocation_is_here() && (hold->either || hold->knobs == KNOB_BIT(KNOB_CLOCK));
    if (choice && !asked && !g_str_equal(choice, "guardian"))
        return error_usage(error, "--control: '%s' is not guardian or slurm", choice);
    if (asked && !possible)
        return error_usage(
            error, "--control slurm sets only the clock, and only on a node of a Slurm job");
    hold->by_slurm = asked || (!choice && possible && getuid() != 0 && !*spec->guardian);
    if (hold->by_slurm)
        hold->knobs = KNOB_BIT(KNOB_CLOCK);
    return true;
}

static bool start_agents(Lab *lab, const char *sysroot, GError **error)
{
    g_ptr_array_set_size(lab->rig->gpus, 0);
    g_ptr_array_set_size(lab->rig->visible, 0);
    lab->rig->meters = lab->meters = meters_none();
    lab->agents = agents_start((char *[]){*sysroot ? "--sysroot" : NULL, (char *)sysroot, NULL},
                               lab->notify, error);
    return lab->agents != NULL;
}

static bool open_parts(Lab *lab, const LabSpec *spec, GError **error)
{
    lab->gpus = gpus_open(spec->hold.sysroot);
    lab->rig = rig_new(lab->gpus, spec->gpus, spec->meters, spec->figure_specs, error);
    if (!lab->rig)
        return false;
    lab->sound = g_ptr_array_new();
    for (guint i = 0; i < lab->rig->gpus->len; i++)
        if (((const Gpu *)lab->rig->gpus->pdata[i])->reading.state != GPU_LOST)
            g_ptr_array_add(lab->sound, lab->rig->gpus->pdata[i]);
    if (allocation_job() && !allocation_is_in_step())
        rig_follow_slurm_job(lab->rig, allocation_job());
    if (spec->hold.knobs) {
        lab->hold = hold_new(lab->rig, &spec->hold, g_steal_pointer(spec->guardian), error);
        if (!lab->hold)
            return false;
    }
    if (lab->hold && hold_guardian(lab->hold) && spec->meters->cure)
        lab->rig->meters = lab->meters =
            meters_open(spec->hold.sysroot, guardian_open_meter, hold_guardian(lab->hold));
    if (spec->store_path && !(lab->store = store_open(spec->store_path, true, error)))
        return false;
    if (allocation_spans_nodes() && spec->all_nodes && !spec->gpus && !lab->hold)
        return start_agents(lab, spec->hold.sysroot, error);
    if (allocation_spans_nodes())
        lab->notify("only this node is measured, not the rest of the allocation");
    rig_warn(lab->rig, lab->notify);
    return true;
}

Lab *lab_open(const LabSpec *spec, GError **error)
{
    g_autoptr(Lab) lab = g_new0(Lab, 1);
    lab->notify = spec->hold.notify;
    return open_parts(lab, spec, error) ? g_steal_pointer(&lab) : NULL;
}

void lab_free(Lab *lab)
{
    g_clear_pointer(&lab->hold, hold_free);
    g_clear_pointer(&lab->store, store_free);
    g_clear_pointer(&lab->sound, g_ptr_array_unref);
    g_clear_pointer(&lab->rig, rig_free);
    g_clear_pointer(&lab->meters, meters_free);
    g_clear_pointer(&lab->agents, agents_free);
    g_clear_pointer(&lab->gpus, gpus_free);
    g_free(lab);
}

bool lab_restore(Lab *lab, GError **error)
{
    return !lab->hold || hold_release(lab->hold, error);
}

Run *lab_measure(Lab *lab, const RunSpec *spec, const Settings *settings, const Usage *usage,
                 GError **error)
{
    if (lab->agents)
        return node_runs_measure(lab->agents, lab->rig, spec, error);
    return lab->hold ? hold_run_measure(lab->hold, spec, settings, usage, error)
                     : run_measure(lab->rig, spec, error);
}

bool lab_check_gpus(const Lab *lab, const Run *run, const Usage *usage, GError **error)
{
    for (guint i = 0; i < lab->rig->gpus->len; i++) {
        const Gpu *gpu = lab->rig->gpus->pdata[i];
        if (!usage->gpus[i].used || !run->gpus[i].lost || !g_ptr_array_find(lab->sound, gpu, NULL))
            continue;
        gpus_read_surely(lab->sound, METRIC_BIT(METRIC_POWER));
        if (gpu->reading.state == GPU_LOST)
            return error_fail(error, "GPU %d was lost in mid-run: %s", gpu->index,
                              gpu->reading.problem);
    }
    return true;
}

bool lab_snap(const Lab *lab, Knob knob, double *wanted, GError **error)
{
    g_autoptr(GPtrArray) grips =
        lab->hold && known(*wanted) ? hold_grips(lab->hold) : g_ptr_array_new();
    double asked = *wanted;
    for (guint i = grips->len; i-- > 0;)
        if (!grip_snap(grips->pdata[i], knob, asked, wanted, error))
            return false;
    return true;
}
