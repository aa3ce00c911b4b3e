#include "experiment/lab.h"

static bool open_parts(Lab *lab, const LabSpec *spec, GError **error)
{
    lab->gpus = gpus_open(spec->hold.sysroot);
    lab->rig = rig_new(lab->gpus, spec->gpus, spec->meters, spec->figure_specs, error);
    if (!lab->rig)
        return false;
    if (spec->hold.knobs) {
        lab->hold = hold_new(lab->rig, &spec->hold, g_steal_pointer(spec->guardian), error);
        if (!lab->hold)
            return false;
    }
    if (lab->hold && spec->meters->cure)
        lab->rig->meters = lab->meters =
            meters_open(spec->hold.sysroot, guardian_open_meter, hold_guardian(lab->hold));
    if (spec->store_path && !(lab->store = store_open(spec->store_path, true, error)))
        return false;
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
    g_clear_pointer(&lab->rig, rig_free);
    g_clear_pointer(&lab->meters, meters_free);
    gpus_free(lab->gpus);
    g_free(lab);
}

bool lab_restore(Lab *lab, GError **error)
{
    return !lab->hold || hold_release(lab->hold, error);
}

Run *lab_measure(Lab *lab, const RunSpec *spec, const Settings *settings, const Usage *usage,
                 GError **error)
{
    return lab->hold ? hold_measure(lab->hold, spec, settings, usage, error)
                     : run_measure(lab->rig, spec, error);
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
