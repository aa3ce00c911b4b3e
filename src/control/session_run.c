#include "control/session_run.h"

#include "base/clock.h"
#include "control/session_state.h"

typedef enum { STAGE_UNUSED, STAGE_WAITING, STAGE_APPLIED } Stage;

typedef struct {
    Hold *hold;
    const RunSpec *spec;
    const Settings *wanted;
    bool changes;  /* they are not all as found */
    Stage *stages; /* per GPU */
    bool late;
    char *given_up; /* why the GPUs were restored in mid-run */
    GError *failure;
} Work;

static bool shows_job(const Hold *hold, const Grip *grip, Evidence evidence)
{
    /* Under Docker the job's processes cannot be told from others', so the user must have said
     * where. */
    return evidence & SEEN_JOB ||
           (hold_is_only_one(hold, grip) && grip->gpu->reading.state == GPU_OK) ||
           (hold->spec.named && evidence & (SEEN_PHANTOM | SEEN_OUTSIDER));
}

static bool apply_late(Work *work, guint i, Evidence evidence, GError **error)
{
    Hold *hold = work->hold;
    Grip *grip = &hold->grips[i];
    if (work->stages[i] == STAGE_UNUSED && !shows_job(hold, grip, evidence))
        return true;
    work->stages[i] = STAGE_WAITING;
    if (evidence & SEEN_STRANGER && !hold->spec.terms.allow_shared)
        return error_fail(error, "someone else is computing on it; wait, or give --allow-shared") ||
               grip_blame(grip, error);
    if (!hold_take(hold, grip, error))
        return false;
    if (hold_lacks_statement(hold, grip))
        return !(clock_now_s() > grip->first_busy_s + GRIP_REACH_TOP_WITHIN_S) ||
               grip_demand_statement(grip, KNOB_CLOCK, false, error);
    work->stages[i] = STAGE_APPLIED;
    work->late = true;
    return grip_apply(grip, hold->guardian, work->wanted, error);
}

static bool give_way(Work *work, const Grip *grip, GError **error)
{
    Hold *hold = work->hold;
    work->given_up =
        grip_is_overruled(grip)
            ? g_strdup_printf("someone else has locked the clock of GPU %d, so it is left to them",
                              grip->gpu->index)
            : g_strdup_printf("someone else began to compute on GPU %d, so it was restored",
                              grip->gpu->index);
    hold->spec.notify("%s", work->given_up);
    return hold_release(hold, error);
}

static bool tend(Work *work, const Watch *watches, GError **error)
{
    Hold *hold = work->hold;
    if (hold_first(hold) && hold->guardian && !guardian_is_alive(hold->guardian))
        return error_fail(error, "the guardian has gone");
    for (guint i = 0; i < hold->rig->gpus->len && !work->given_up; i++) {
        Grip *grip = &hold->grips[i];
        Evidence evidence = watches[i].run.evidence;
        if (grip->gpu->fresh)
            grip_observe(grip);
        if (work->changes && work->stages[i] != STAGE_APPLIED &&
            !apply_late(work, i, evidence, error))
            return false;
        if (work->changes && work->stages[i] == STAGE_APPLIED &&
            (hold_is_intruded(hold, evidence) || grip_is_overruled(grip)))
            return give_way(work, grip, error);
    }
    return true;
}

static bool observe(void *data, const Sampling *sampling)
{
    Work *work = data;
    return tend(work, sampling->gpus, &work->failure) &&
           (!work->spec->observe || work->spec->observe(work->spec->data, sampling));
}

static bool apply_early(Work *work, const Usage *usage, GError **error)
{
    Hold *hold = work->hold;
    const Settings untouched = settings_as_found();
    if (!hold_ask_slurm(hold, work->wanted, error))
        return false;
    if (work->changes)
        gpus_read_surely(hold->rig->gpus, METRIC_BIT(METRIC_PROCESSES));
    for (guint i = 0; i < hold->rig->gpus->len; i++) {
        Grip *grip = &hold->grips[i];
        Stage *stage = &work->stages[i];
        if (grip->taken && (usage->gpus[i].used || hold_is_only_one(hold, grip)))
            *stage =
                work->changes && hold_lacks_statement(hold, grip) ? STAGE_WAITING : STAGE_APPLIED;
        if (*stage != STAGE_UNUSED && work->changes && !hold_check_alone(hold, grip, error))
            return false;
        if (grip->taken && !grip_apply(grip, hold->guardian,
                                       *stage == STAGE_APPLIED ? work->wanted : &untouched, error))
            return false;
    }
    return true;
}

static bool judge(Work *work, Run *run, GError **error)
{
    Hold *hold = work->hold;
    bool applied = false;
    run->marks |= work->late ? MARK_HELD_LATE : 0;
    run->gave_way = work->given_up != NULL;
    run->not_held = g_steal_pointer(&work->given_up);
    for (guint i = 0; i < hold->rig->gpus->len && !run->not_held; i++) {
        Grip *grip = &hold->grips[i];
        if (work->stages[i] == STAGE_WAITING && run_is_whole(run))
            return grip_demand_statement(grip, KNOB_CLOCK, false, error);
        if (work->stages[i] != STAGE_APPLIED)
            continue;
        applied = true;
        /* There was nothing to restore, but it is no baseline to compare with. */
        if (!work->changes && hold_is_intruded(hold, run->gpus[i].evidence)) {
            run->gave_way = true;
            run->not_held =
                g_strdup_printf("someone else began to compute on GPU %d", grip->gpu->index);
            break;
        }
        run->not_held = hold_complaint_about(hold, grip) ?: grip_reread(grip, hold->spec.sysroot);
        run->marks |= work->changes && grip->clock_mhz.count == 0 ? MARK_UNVERIFIED : 0;
    }
    if (work->changes && !applied && !run->not_held)
        run->not_held = g_strdup(
            run_is_whole(run) ? "the job was not seen on any GPU; name its one GPU with --gpus"
                              : "the job ended first");
    return true;
}

Run *hold_run_measure(Hold *hold, const RunSpec *spec, const Settings *settings, const Usage *usage,
                      GError **error)
{
    g_autofree Stage *stages = g_new0(Stage, hold->rig->gpus->len);
    Work work = {hold, spec, settings, .changes = settings_knobs(settings) != 0, .stages = stages};
    RunSpec watched = *spec;
    watched.job.bound = true;
    watched.observe = observe;
    watched.data = &work;
    g_autoptr(Run) run =
        apply_early(&work, usage, error) ? run_measure(hold->rig, &watched, error) : NULL;
    if (run && !work.failure)
        return judge(&work, run, error) ? g_steal_pointer(&run) : NULL;
    g_free(work.given_up);
    if (work.failure)
        g_propagate_error(error, work.failure);
    return NULL;
}
