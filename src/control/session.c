#include "control/session.h"

#include "control/session_state.h"
#include "control/recovery.h"

#define EACH_GRIP(grip, hold) \
    for (Grip *grip = (hold)->grips; grip < (hold)->grips + (hold)->rig->gpus->len; grip++)

static bool is_visible(const Hold *hold, const Grip *grip)
{
    return g_ptr_array_find(hold->rig->visible, grip->gpu, NULL);
}

bool hold_is_only_one(const Hold *hold, const Grip *grip)
{
    return hold->rig->visible->len == 1 && is_visible(hold, grip);
}

bool hold_check_alone(const Hold *hold, const Grip *grip, GError **error)
{
    const GArray *processes = grip->gpu->reading.processes;
    for (guint i = 0; i < processes->len && !hold->spec.terms.allow_shared; i++) {
        const GpuProcess *process = &g_array_index(processes, GpuProcess, i);
        if (watch_is_stranger(process, &hold->rig->origins))
            return error_fail(
                       error,
                       "someone else is computing on it (pid %d%s%s); wait, or give --allow-shared",
                       process->pid, *process->name ? ", " : "", process->name) ||
                   grip_blame(grip, error);
    }
    return true;
}

static bool check_knobs(const Hold *hold, Grip *grip, GError **error)
{
    if (!grip_inspect(grip, hold->spec.sysroot, hold->spec.knobs, hold->spec.either, error))
        return false;
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        double wanted = hold->spec.fixed.value[knob], value;
        if (known(wanted) && !grip_snap(grip, knob, wanted, &value, error))
            return false;
    }
    return true;
}

/* The first GPU's failure stands for all. */
static bool check_any(Hold *hold, bool (*check)(const Hold *, Grip *, GError **), GError **error)
{
    g_autoptr(GError) first = NULL;
    EACH_GRIP (grip, hold) {
        g_autoptr(GError) cause = NULL;
        if (!is_visible(hold, grip))
            continue;
        if (grip->gpu->reading.state == GPU_ASLEEP || check(hold, grip, &cause))
            return true;
        first = first ?: g_steal_pointer(&cause);
    }
    if (!first)
        return error_fail(error,
                          "there is no GPU to set; 'gpugauge doctor' says what this machine has");
    g_propagate_error(error, g_steal_pointer(&first));
    return false;
}

static bool check_free(const Hold *hold, Grip *grip, GError **error)
{
    return hold_check_alone(hold, grip, error);
}

bool hold_take(Hold *hold, Grip *grip, GError **error)
{
    if (grip->taken)
        return true;
    grip->taken = hold->spec.by_slurm || guardian_take(hold->guardian, grip->gpu, error);
    return grip->taken ? check_knobs(hold, grip, error) : grip_blame(grip, error);
}

static bool begin(Hold *hold, GError **error)
{
    const HoldSpec *spec = &hold->spec;
    if (!check_any(hold, check_knobs, error) ||
        (!spec->by_slurm && !hold->guardian &&
         !(hold->guardian = guardian_start(spec->sysroot, error))))
        return false;
    if (hold->guardian)
        recovery_run(hold->guardian, hold->rig->gpus, spec->notify);
    gpus_read_surely(hold->rig->gpus, METRICS_BASIC);
    EACH_GRIP (grip, hold) {
        if (hold_is_only_one(hold, grip) && grip->gpu->reading.state != GPU_ASLEEP &&
            !hold_take(hold, grip, error))
            return false;
        if (grip->taken)
            grip_observe(grip);
    }
    if (!check_any(hold, check_free, error))
        return false;
    /* No run could show what a memory lock was, so there is no reason to wait for one. */
    if (spec->knobs & ~spec->terms.stated & KNOB_BIT(KNOB_MEM_CLOCK))
        EACH_GRIP (grip, hold)
            if (is_visible(hold, grip) && !grip_demand_statement(grip, KNOB_MEM_CLOCK, true, error))
                return false;
    return true;
}

Hold *hold_new(Rig *rig, const HoldSpec *spec, Guardian *guardian, GError **error)
{
    Hold *hold = g_new(Hold, 1);
    *hold = (Hold){
        .rig = rig, .spec = *spec, .guardian = guardian, .grips = g_new(Grip, rig->gpus->len)};
    /* What is put back is then for Slurm to know. */
    hold->spec.terms.stated |= spec->by_slurm ? KNOB_BIT(KNOB_CLOCK) : 0;
    for (guint i = 0; i < rig->gpus->len; i++)
        grip_init(&hold->grips[i], rig->gpus->pdata[i], &hold->spec.terms);
    if (begin(hold, error))
        return hold;
    hold_free(hold);
    return NULL;
}

/* The journal outlives a guardian, so a new one can finish for it. */
static bool replace_guardian(Hold *hold, GError **error)
{
    Guardian *next = guardian_start(hold->spec.sysroot, error);
    if (!next) {
        g_prefix_error(error, "the GPU may still be changed, so run 'gpugauge restore': ");
        return false;
    }
    guardian_free(hold->guardian);
    hold->guardian = next;
    return recovery_run(next, hold->rig->gpus, hold->spec.notify) ||
           error_fail(error, "the GPU is still changed; run 'gpugauge restore'");
}

bool hold_release(Hold *hold, GError **error)
{
    bool any = false;
    g_autoptr(GError) failure = NULL;
    gpu_freq_set(&hold->freq, NAN, NULL);
    EACH_GRIP (grip, hold) {
        grip->taken &= !hold->spec.by_slurm;
        g_autoptr(GError) cause = NULL;
        if (grip->taken && grip_is_overruled(grip))
            guardian_cede_clock(hold->guardian, actuator_key(grip->gpu));
        if (grip->taken && !guardian_release(hold->guardian, actuator_key(grip->gpu), &cause) &&
            !failure) {
            grip_blame(grip, &cause);
            failure = g_steal_pointer(&cause);
        }
        any |= grip->taken;
        grip->taken = false;
        grip->applied = settings_as_found();
    }
    if (!any)
        return true;
    recovery_tell(hold->guardian, hold->spec.notify);
    if (failure && !guardian_is_alive(hold->guardian))
        return replace_guardian(hold, error);
    if (!failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

Guardian *hold_hand_over(Hold *hold)
{
    g_autoptr(GError) error = NULL;
    if (!hold_release(hold, &error))
        hold->spec.notify("%s", error->message);
    return g_steal_pointer(&hold->guardian);
}

void hold_free(Hold *hold)
{
    Guardian *guardian = hold_hand_over(hold);
    g_clear_pointer(&guardian, guardian_free);
    g_free(hold->grips);
    g_free(hold);
}

Guardian *hold_guardian(const Hold *hold)
{
    return hold->guardian;
}

GPtrArray *hold_grips(const Hold *hold)
{
    GPtrArray *grips = g_ptr_array_new();
    EACH_GRIP (grip, hold)
        if (grip->taken)
            g_ptr_array_add(grips, grip);
    return grips;
}

Grip *hold_first(const Hold *hold)
{
    EACH_GRIP (grip, hold)
        if (grip->taken)
            return grip;
    return NULL;
}

bool hold_lacks_statement(const Hold *hold, Grip *grip)
{
    return hold->spec.knobs & KNOB_BIT(KNOB_CLOCK) && !hold->spec.either &&
           !grip_can_restore(grip, KNOB_CLOCK);
}

bool hold_is_ready(Hold *hold)
{
    EACH_GRIP (grip, hold)
        if (grip->taken && hold_lacks_statement(hold, grip))
            return false;
    return hold_first(hold) != NULL;
}

bool hold_adopt(Hold *hold, const Usage *usage, bool may_ask, GError **error)
{
    if (usage->how == BY_DEFAULT && hold->rig->visible->len > 1 && !hold->spec.named)
        return error_fail(
            error, "the warm-up did not show which GPUs the job uses; name them with --gpus");
    for (guint i = 0; i < hold->rig->gpus->len; i++) {
        Grip *grip = &hold->grips[i];
        if (!usage->gpus[i].used)
            continue;
        if (!hold_take(hold, grip, error) ||
            (hold_lacks_statement(hold, grip) &&
             !grip_demand_statement(grip, KNOB_CLOCK, may_ask, error)))
            return false;
    }
    return true;
}

bool hold_is_intruded(const Hold *hold, Evidence evidence)
{
    return !hold->spec.terms.allow_shared &&
           attribution_is_shared(evidence, evidence & SEEN_JOB ? BY_PROCESS : BY_ACTIVITY);
}

bool hold_ask_slurm(Hold *hold, const Settings *settings, GError **error)
{
    return !hold->spec.by_slurm || gpu_freq_set(&hold->freq, settings->value[KNOB_CLOCK], error);
}

char *hold_complaint_about(const Hold *hold, const Grip *grip)
{
    g_autofree char *complaint = grip_complaint(grip);
    return complaint && hold->spec.by_slurm ? g_strconcat(complaint, ". ", GPU_FREQ_ADVICE, NULL)
                                            : g_steal_pointer(&complaint);
}

bool hold_watch(Hold *hold, const Sampling *sampling, GError **error)
{
    for (guint i = 0; i < hold->rig->gpus->len; i++) {
        Grip *grip = &hold->grips[i];
        if (grip->gpu->fresh)
            grip_observe(grip);
        if (grip->taken &&
            (hold_is_intruded(hold, sampling->gpus[i].run.evidence) || grip_is_overruled(grip)))
            return error_fail(error, "someone else is using it") || grip_blame(grip, error);
    }
    return !hold->guardian || guardian_is_alive(hold->guardian) ||
           error_fail(error, "the guardian has gone");
}

bool hold_steer(Hold *hold, const Settings *settings, GError **error)
{
    if (!hold_ask_slurm(hold, settings, error))
        return false;
    EACH_GRIP (grip, hold)
        if (grip->taken && !grip_apply(grip, hold->guardian, settings, error))
            return false;
    return true;
}

char *hold_complaint(const Hold *hold)
{
    char *complaint = NULL;
    EACH_GRIP (grip, hold)
        complaint = complaint ?: hold_complaint_about(hold, grip);
    return complaint;
}
