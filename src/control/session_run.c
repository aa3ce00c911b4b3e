#include "control/session_run.h"

#include "base/clock.h"
#include "control/session_state.h"

typedef enum { STAGE_UNUSED, STAGE_WAITING, STAGE_APPLIED } Stage;

typedef struct {
    ControlSession *session;
    const RunSpec *spec;
    const Settings *wanted;
    bool changes;  /* they are not all the baseline */
    Stage *stages; /* per GPU */
    bool late;
    char *given_up; /* why the GPUs were restored in mid-run */
    GError *failure;
} Work;

static bool shows_job(const ControlSession *session, const GpuControl *control, Evidence evidence)
{
    /* Under Docker the job's processes cannot be told from others', so the user must have said
     * where. */
    return evidence & SEEN_JOB ||
           (session_is_only_one(session, control) && control->gpu->reading.state == GPU_OK) ||
           (session->spec.named && evidence & (SEEN_UNTRACED | SEEN_OUTSIDE));
}

static bool apply_late(Work *work, guint i, Evidence evidence, GError **error)
{
    ControlSession *session = work->session;
    GpuControl *control = &session->controls[i];
    if (work->stages[i] == STAGE_UNUSED && !shows_job(session, control, evidence))
        return true;
    work->stages[i] = STAGE_WAITING;
    if (evidence & SEEN_OTHER && !session->spec.terms.allow_shared)
        return gpu_control_fail(control, error,
                                "someone else is computing on it; wait, or give --allow-shared");
    if (!session_take(session, control, error))
        return false;
    if (session_lacks_statement(session, control)) {
        if (is_above(clock_now_s(), control->first_busy_s + GPU_CONTROL_REACH_TOP_WITHIN_S))
            return gpu_control_demand_statement(control, KNOB_CLOCK, false, error);
        return true; /* it may yet reach its top clock */
    }
    work->stages[i] = STAGE_APPLIED;
    work->late = true;
    return gpu_control_apply(control, session->guardian, work->wanted, error);
}

static bool give_way(Work *work, const GpuControl *control, GError **error)
{
    ControlSession *session = work->session;
    work->given_up =
        gpu_control_is_overruled(control)
            ? g_strdup_printf("someone else has locked the clock of GPU %d, so it is left to them",
                              control->gpu->index)
            : g_strdup_printf("someone else began to compute on GPU %d, so it was restored",
                              control->gpu->index);
    session->spec.notify("%s", work->given_up);
    return session_release(session, error);
}

static bool tend(Work *work, const GpuAccumulator *seen, GError **error)
{
    ControlSession *session = work->session;
    if (session_first(session) && session->guardian && !guardian_is_alive(session->guardian))
        return error_fail(error, "the guardian has gone");
    for (guint i = 0; i < session->sensors->gpus->len && !work->given_up; i++) {
        GpuControl *control = &session->controls[i];
        Evidence evidence = seen[i].run.evidence;
        if (control->gpu->fresh)
            gpu_control_observe(control);
        if (work->changes && work->stages[i] != STAGE_APPLIED &&
            !apply_late(work, i, evidence, error))
            return false;
        if (work->changes && work->stages[i] == STAGE_APPLIED &&
            (session_is_intruded(session, evidence) || gpu_control_is_overruled(control)))
            return give_way(work, control, error);
    }
    return true;
}

static bool observe(void *data, const Accumulator *so_far)
{
    Work *work = data;
    if (!tend(work, so_far->gpus, &work->failure))
        return false;
    return !work->spec->observe || work->spec->observe(work->spec->data, so_far);
}

static bool apply_early(Work *work, const Usage *usage, GError **error)
{
    ControlSession *session = work->session;
    const Settings baseline = settings_baseline();
    if (!session_ask_slurm(session, work->wanted, error))
        return false;
    if (work->changes)
        sensor_set_read(session->sensors, METRIC_BIT(METRIC_PROCESSES));
    for (guint i = 0; i < session->sensors->gpus->len; i++) {
        GpuControl *control = &session->controls[i];
        Stage *stage = &work->stages[i];
        if (control->taken && (usage->gpus[i].used || session_is_only_one(session, control)))
            *stage = work->changes && session_lacks_statement(session, control) ? STAGE_WAITING
                                                                                : STAGE_APPLIED;
        if (*stage != STAGE_UNUSED && work->changes &&
            !session_check_alone(session, control, error))
            return false;
        if (control->taken &&
            !gpu_control_apply(control, session->guardian,
                               *stage == STAGE_APPLIED ? work->wanted : &baseline, error))
            return false;
    }
    return true;
}

static bool judge(Work *work, Run *run, GError **error)
{
    ControlSession *session = work->session;
    bool applied = false;
    run->marks |= work->late ? MARK_HELD_LATE : 0;
    run->gave_way = work->given_up != NULL;
    run->not_held = g_steal_pointer(&work->given_up);
    for (guint i = 0; i < session->sensors->gpus->len && !run->not_held; i++) {
        GpuControl *control = &session->controls[i];
        if (work->stages[i] == STAGE_WAITING && run_is_whole(run))
            return gpu_control_demand_statement(control, KNOB_CLOCK, false, error);
        if (work->stages[i] != STAGE_APPLIED)
            continue;
        applied = true;
        /* There was nothing to restore, but it is no baseline to compare with. */
        if (!work->changes && session_is_intruded(session, run->gpus[i].evidence)) {
            run->gave_way = true;
            run->not_held =
                g_strdup_printf("someone else began to compute on GPU %d", control->gpu->index);
            break;
        }
        run->not_held = session_complaint_about(session, control)
                            ?: gpu_control_reread(control, session->spec.sysroot);
        run->marks |= work->changes && control->clock_mhz.count == 0 ? MARK_UNVERIFIED : 0;
    }
    if (work->changes && !applied && !run->not_held)
        run->not_held = g_strdup(
            run_is_whole(run) ? "the job was not seen on any GPU; name its one GPU with --gpus"
                              : "the job ended first");
    return true;
}

Run *session_measure(ControlSession *session, const RunSpec *spec, const Settings *settings,
                     const Usage *usage, GError **error)
{
    g_autofree Stage *stages = g_new0(Stage, session->sensors->gpus->len);
    Work work = {session, spec, settings, .changes = settings_knobs(settings) != 0,
                 .stages = stages};
    RunSpec watched = *spec;
    watched.job.bound = true;
    if (session->spec.knobs & KNOB_BIT(KNOB_MEM_CLOCK))
        watched.more_metrics |= METRIC_BIT(METRIC_MEM_CLOCK);
    watched.observe = observe;
    watched.data = &work;
    g_autoptr(Run) run =
        apply_early(&work, usage, error) ? run_measure(session->sensors, &watched, error) : NULL;
    if (run && !work.failure)
        return judge(&work, run, error) ? g_steal_pointer(&run) : NULL;
    g_free(work.given_up);
    if (work.failure)
        g_propagate_error(error, work.failure);
    return NULL;
}
