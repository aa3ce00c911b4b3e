#include "experiment/hold.h"

#include "base/clock.h"
#include "experiment/recovery.h"
#include "slurm/gpu_freq.h"

/* How long a busy GPU has to reach its top clock, when there has been no untouched run. */
static const double REACH_TOP_WITHIN_S = 3;

typedef enum { STAGE_UNUSED, STAGE_WAITING, STAGE_APPLIED } Stage;

struct Hold {
    Rig *rig;
    HoldSpec spec;
    Guardian *guardian;
    GpuFreq freq;
    Grip *grips; /* one for each of the rig's GPUs */
    /* Of the run under way. */
    const RunSpec *run;
    Settings wanted;
    Stage *stages; /* per GPU */
    bool late;
    char *given_up; /* why the GPUs were restored in mid-run */
    GError *failure;
};

#define EACH_GRIP(grip, hold) \
    for (Grip *grip = (hold)->grips; grip < (hold)->grips + (hold)->rig->gpus->len; grip++)

static bool is_visible(const Hold *hold, const Grip *grip)
{
    return g_ptr_array_find(hold->rig->visible, grip->gpu, NULL);
}

static bool is_only_one(const Hold *hold, const Grip *grip)
{
    return hold->rig->visible->len == 1 && is_visible(hold, grip);
}

static bool check_alone(const Hold *hold, const Grip *grip, GError **error)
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
    return check_alone(hold, grip, error);
}

static bool take(Hold *hold, Grip *grip, GError **error)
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
        if (is_only_one(hold, grip) && grip->gpu->reading.state != GPU_ASLEEP &&
            !take(hold, grip, error))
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
    *hold = (Hold){.rig = rig,
                   .spec = *spec,
                   .guardian = guardian,
                   .grips = g_new(Grip, rig->gpus->len),
                   .stages = g_new0(Stage, rig->gpus->len)};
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
    g_free(hold->stages);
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

static bool lacks_statement(const Hold *hold, Grip *grip)
{
    return hold->spec.knobs & KNOB_BIT(KNOB_CLOCK) && !hold->spec.either &&
           !grip_can_restore(grip, KNOB_CLOCK);
}

bool hold_is_ready(Hold *hold)
{
    EACH_GRIP (grip, hold)
        if (grip->taken && lacks_statement(hold, grip))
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
        if (!take(hold, grip, error) || (lacks_statement(hold, grip) &&
                                         !grip_demand_statement(grip, KNOB_CLOCK, may_ask, error)))
            return false;
    }
    return true;
}

static bool shows_job(const Hold *hold, const Grip *grip, Evidence evidence)
{
    /* Under Docker the job's processes cannot be told from others', so the user must have said
     * where. */
    return evidence & SEEN_JOB || (is_only_one(hold, grip) && grip->gpu->reading.state == GPU_OK) ||
           (hold->spec.named && evidence & (SEEN_PHANTOM | SEEN_OUTSIDER));
}

static bool apply_late(Hold *hold, guint i, Evidence evidence, GError **error)
{
    Grip *grip = &hold->grips[i];
    if (hold->stages[i] == STAGE_UNUSED && !shows_job(hold, grip, evidence))
        return true;
    hold->stages[i] = STAGE_WAITING;
    if (evidence & SEEN_STRANGER && !hold->spec.terms.allow_shared)
        return error_fail(error, "someone else is computing on it; wait, or give --allow-shared") ||
               grip_blame(grip, error);
    if (!take(hold, grip, error))
        return false;
    if (lacks_statement(hold, grip))
        return !(clock_now_s() > grip->first_busy_s + REACH_TOP_WITHIN_S) ||
               grip_demand_statement(grip, KNOB_CLOCK, false, error);
    hold->stages[i] = STAGE_APPLIED;
    hold->late = true;
    return grip_apply(grip, hold->guardian, &hold->wanted, error);
}

static bool give_way(Hold *hold, const Grip *grip, GError **error)
{
    hold->given_up =
        grip_is_overruled(grip)
            ? g_strdup_printf("someone else has locked the clock of GPU %d, so it is left to them",
                              grip->gpu->index)
            : g_strdup_printf("someone else began to compute on GPU %d, so it was restored",
                              grip->gpu->index);
    hold->spec.notify("%s", hold->given_up);
    return hold_release(hold, error);
}

static bool is_intruded(const Hold *hold, Evidence evidence)
{
    return !hold->spec.terms.allow_shared &&
           attribution_is_shared(evidence, evidence & SEEN_JOB ? BY_PROCESS : BY_ACTIVITY);
}

static bool tend(Hold *hold, const Watch *watches, GError **error)
{
    if (hold_first(hold) && hold->guardian && !guardian_is_alive(hold->guardian))
        return error_fail(error, "the guardian has gone");
    bool changing = settings_knobs(&hold->wanted) != 0;
    for (guint i = 0; i < hold->rig->gpus->len && !hold->given_up; i++) {
        Grip *grip = &hold->grips[i];
        Evidence evidence = watches[i].run.evidence;
        if (grip->gpu->fresh)
            grip_observe(grip);
        if (changing && hold->stages[i] != STAGE_APPLIED && !apply_late(hold, i, evidence, error))
            return false;
        if (changing && hold->stages[i] == STAGE_APPLIED &&
            (is_intruded(hold, evidence) || grip_is_overruled(grip)))
            return give_way(hold, grip, error);
    }
    return true;
}

static bool observe(void *data, const Sampling *sampling)
{
    Hold *hold = data;
    return tend(hold, sampling->gpus, &hold->failure) &&
           (!hold->run->observe || hold->run->observe(hold->run->data, sampling));
}

static bool ask_slurm(Hold *hold, const Settings *settings, GError **error)
{
    return !hold->spec.by_slurm || gpu_freq_set(&hold->freq, settings->value[KNOB_CLOCK], error);
}

/* With what to do about it, if that is known. */
static char *complaint_about(const Hold *hold, const Grip *grip)
{
    g_autofree char *complaint = grip_complaint(grip);
    return complaint && hold->spec.by_slurm ? g_strconcat(complaint, ". ", GPU_FREQ_ADVICE, NULL)
                                            : g_steal_pointer(&complaint);
}

static bool apply_early(Hold *hold, const Usage *usage, GError **error)
{
    const Settings untouched = settings_as_found();
    bool changing = settings_knobs(&hold->wanted) != 0;
    if (!ask_slurm(hold, &hold->wanted, error))
        return false;
    if (changing)
        gpus_read_surely(hold->rig->gpus, METRIC_BIT(METRIC_PROCESSES));
    for (guint i = 0; i < hold->rig->gpus->len; i++) {
        Grip *grip = &hold->grips[i];
        Stage *stage = &hold->stages[i];
        *stage = STAGE_UNUSED;
        if (grip->taken && (usage->gpus[i].used || is_only_one(hold, grip)))
            *stage = changing && lacks_statement(hold, grip) ? STAGE_WAITING : STAGE_APPLIED;
        if (*stage != STAGE_UNUSED && changing && !check_alone(hold, grip, error))
            return false;
        if (grip->taken && !grip_apply(grip, hold->guardian,
                                       *stage == STAGE_APPLIED ? &hold->wanted : &untouched, error))
            return false;
    }
    return true;
}

static bool judge(Hold *hold, Run *run, GError **error)
{
    bool changing = settings_knobs(&hold->wanted) != 0, applied = false;
    run->marks |= hold->late ? MARK_HELD_LATE : 0;
    run->gave_way = hold->given_up != NULL;
    run->not_held = g_steal_pointer(&hold->given_up);
    for (guint i = 0; i < hold->rig->gpus->len && !run->not_held; i++) {
        Grip *grip = &hold->grips[i];
        if (hold->stages[i] == STAGE_WAITING && run_is_whole(run))
            return grip_demand_statement(grip, KNOB_CLOCK, false, error);
        if (hold->stages[i] != STAGE_APPLIED)
            continue;
        applied = true;
        /* There was nothing to restore, but it is no baseline to compare with. */
        if (!changing && is_intruded(hold, run->gpus[i].evidence)) {
            run->gave_way = true;
            run->not_held =
                g_strdup_printf("someone else began to compute on GPU %d", grip->gpu->index);
            break;
        }
        run->not_held = complaint_about(hold, grip) ?: grip_reread(grip, hold->spec.sysroot);
        run->marks |= changing && grip->clock_mhz.count == 0 ? MARK_UNVERIFIED : 0;
    }
    if (changing && !applied && !run->not_held)
        run->not_held = g_strdup(
            run_is_whole(run) ? "the job was not seen on any GPU; name its one GPU with --gpus"
                              : "the job ended first");
    return true;
}

Run *hold_measure(Hold *hold, const RunSpec *spec, const Settings *settings, const Usage *usage,
                  GError **error)
{
    RunSpec watched = *spec;
    watched.job.bound = true;
    watched.observe = observe;
    watched.data = hold;

    hold->run = spec;
    hold->wanted = *settings;
    hold->late = false;
    g_autoptr(Run) run =
        apply_early(hold, usage, &hold->failure) ? run_measure(hold->rig, &watched, error) : NULL;
    g_autoptr(GError) failure = g_steal_pointer(&hold->failure);
    if (run && !failure)
        return judge(hold, run, error) ? g_steal_pointer(&run) : NULL;
    g_clear_pointer(&hold->given_up, g_free);
    if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

bool hold_watch(Hold *hold, const Sampling *sampling, GError **error)
{
    for (guint i = 0; i < hold->rig->gpus->len; i++) {
        Grip *grip = &hold->grips[i];
        if (grip->gpu->fresh)
            grip_observe(grip);
        if (grip->taken &&
            (is_intruded(hold, sampling->gpus[i].run.evidence) || grip_is_overruled(grip)))
            return error_fail(error, "someone else is using it") || grip_blame(grip, error);
    }
    return !hold->guardian || guardian_is_alive(hold->guardian) ||
           error_fail(error, "the guardian has gone");
}

bool hold_steer(Hold *hold, const Settings *settings, GError **error)
{
    if (!ask_slurm(hold, settings, error))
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
        complaint = complaint ?: complaint_about(hold, grip);
    return complaint;
}
