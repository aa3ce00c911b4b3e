#include "control/session.h"

#include "base/clock.h"
#include "control/recovery.h"
#include "slurm/gpu_freq.h"

struct ControlSession {
    SensorSet *sensors;
    SessionSpec spec;
    Guardian *guardian;
    GpuFreq freq;
    GpuControl *controls; /* one for each of the sensor set's GPUs */
};

#define EACH_CONTROL(control, session)              \
    for (GpuControl *control = (session)->controls; \
         control < (session)->controls + (session)->sensors->gpus->len; control++)

static bool is_visible(const ControlSession *session, const GpuControl *control)
{
    return g_ptr_array_find(session->sensors->visible, control->gpu, NULL);
}

/* Whether the job can see this GPU and no other. */
static bool session_is_only_one(const ControlSession *session, const GpuControl *control)
{
    return session->sensors->visible->len == 1 && is_visible(session, control);
}

/* Unless sharing is allowed, fails if the last reading shows another user's process. */
static bool session_check_alone(const ControlSession *session, const GpuControl *control,
                                GError **error)
{
    const GpuProcess *other = sensor_set_other_user(control->gpu);
    if (!other || session->spec.terms.allow_shared)
        return true;
    return gpu_control_fail(
        control, error,
        "someone else is computing on it (pid %d%s%s); wait, or give --allow-shared", other->pid,
        *other->name ? ", " : "", other->name);
}

static bool check_knobs(const ControlSession *session, GpuControl *control, GError **error)
{
    if (!gpu_control_inspect(control, session->spec.sysroot, session->spec.knobs,
                             session->spec.either, error))
        return false;
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        double wanted = session->spec.fixed.value[knob], value;
        if (known(wanted) && !gpu_control_snap(control, knob, wanted, &value, error))
            return false;
    }
    return true;
}

/* The first GPU's failure stands for all. */
static bool check_any(ControlSession *session,
                      bool (*check)(const ControlSession *, GpuControl *, GError **),
                      GError **error)
{
    g_autoptr(GError) first = NULL;
    EACH_CONTROL (control, session) {
        g_autoptr(GError) cause = NULL;
        if (!is_visible(session, control))
            continue;
        if (control->gpu->reading.state == GPU_ASLEEP || check(session, control, &cause))
            return true;
        first = first ?: g_steal_pointer(&cause);
    }
    if (!first)
        return error_fail(error,
                          "there is no GPU to set; 'gpugauge doctor' says what this machine has");
    g_propagate_error(error, g_steal_pointer(&first));
    return false;
}

static bool check_free(const ControlSession *session, GpuControl *control, GError **error)
{
    return session_check_alone(session, control, error);
}

static bool session_take(ControlSession *session, GpuControl *control, GError **error)
{
    if (control->taken)
        return true;
    if (!session->spec.by_slurm && !guardian_take(session->guardian, control->gpu, error))
        return gpu_control_blame(control, error);
    control->taken = true;
    return check_knobs(session, control, error);
}

static bool begin(ControlSession *session, GError **error)
{
    const SessionSpec *spec = &session->spec;
    if (!check_any(session, check_knobs, error))
        return false;
    if (!spec->by_slurm && !session->guardian) {
        session->guardian = guardian_start(spec->sysroot, error);
        if (!session->guardian)
            return false;
    }
    if (session->guardian)
        recovery_run(session->guardian, session->sensors->gpus, spec->notify);
    sensor_set_read(session->sensors, METRICS_BASIC);
    EACH_CONTROL (control, session) {
        if (session_is_only_one(session, control) && control->gpu->reading.state != GPU_ASLEEP &&
            !session_take(session, control, error))
            return false;
        if (control->taken)
            gpu_control_observe(control);
    }
    if (!check_any(session, check_free, error))
        return false;
    /* No run could show what a memory lock was, so there is no reason to wait for one. */
    if (spec->knobs & ~spec->terms.stated & KNOB_BIT(KNOB_MEM_CLOCK))
        EACH_CONTROL (control, session)
            if (is_visible(session, control) &&
                !gpu_control_demand_statement(control, KNOB_MEM_CLOCK, true, error))
                return false;
    return true;
}

ControlSession *session_new(SensorSet *sensors, const SessionSpec *spec, Guardian *guardian,
                            GError **error)
{
    ControlSession *session = g_new(ControlSession, 1);
    *session = (ControlSession){.sensors = sensors,
                                .spec = *spec,
                                .guardian = guardian,
                                .controls = g_new(GpuControl, sensors->gpus->len)};
    /* What is put back is then for Slurm to know. */
    session->spec.terms.stated |= spec->by_slurm ? KNOB_BIT(KNOB_CLOCK) : 0;
    for (guint i = 0; i < sensors->gpus->len; i++)
        gpu_control_init(&session->controls[i], sensors->gpus->pdata[i], &session->spec.terms);
    if (begin(session, error))
        return session;
    session_free(session);
    return NULL;
}

/* The journal outlives a guardian, so a new one can finish for it. */
static bool replace_guardian(ControlSession *session, GError **error)
{
    Guardian *next = guardian_start(session->spec.sysroot, error);
    if (!next) {
        g_prefix_error(error, "the GPU may still be changed, so run 'gpugauge restore': ");
        return false;
    }
    guardian_free(session->guardian);
    session->guardian = next;
    if (!recovery_run(next, session->sensors->gpus, session->spec.notify))
        return error_fail(error, "the GPU is still changed; run 'gpugauge restore'");
    return true;
}

bool session_release(ControlSession *session, GError **error)
{
    bool any = false;
    g_autoptr(GError) failure = NULL;
    gpu_freq_set(&session->freq, NAN, NULL);
    EACH_CONTROL (control, session) {
        control->taken &= !session->spec.by_slurm;
        g_autoptr(GError) cause = NULL;
        if (control->taken && gpu_control_is_overruled(control))
            guardian_cede_clock(session->guardian, actuator_key(control->gpu));
        if (control->taken &&
            !guardian_release(session->guardian, actuator_key(control->gpu), &cause) && !failure) {
            gpu_control_blame(control, &cause);
            failure = g_steal_pointer(&cause);
        }
        any |= control->taken;
        control->taken = false;
        control->applied = settings_baseline();
    }
    if (!any)
        return true;
    recovery_tell(session->guardian, session->spec.notify);
    if (failure && !guardian_is_alive(session->guardian))
        return replace_guardian(session, error);
    if (!failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

Guardian *session_hand_over(ControlSession *session)
{
    g_autoptr(GError) error = NULL;
    if (!session_release(session, &error))
        session->spec.notify("%s", error->message);
    return g_steal_pointer(&session->guardian);
}

void session_free(ControlSession *session)
{
    Guardian *guardian = session_hand_over(session);
    g_clear_pointer(&guardian, guardian_free);
    g_free(session->controls);
    g_free(session);
}

Guardian *session_guardian(const ControlSession *session)
{
    return session->guardian;
}

GPtrArray *session_controls(const ControlSession *session)
{
    GPtrArray *controls = g_ptr_array_new();
    EACH_CONTROL (control, session)
        if (control->taken)
            g_ptr_array_add(controls, control);
    return controls;
}

GpuControl *session_first(const ControlSession *session)
{
    EACH_CONTROL (control, session)
        if (control->taken)
            return control;
    return NULL;
}

/* Whether its clock is to be set, while it is not known what to put back. */
static bool session_lacks_statement(const ControlSession *session, GpuControl *control)
{
    return session->spec.knobs & KNOB_BIT(KNOB_CLOCK) && !session->spec.either &&
           !gpu_control_can_restore(control, KNOB_CLOCK);
}

bool session_is_ready(ControlSession *session)
{
    EACH_CONTROL (control, session)
        if (control->taken && session_lacks_statement(session, control))
            return false;
    return session_first(session) != NULL;
}

bool session_adopt(ControlSession *session, const Usage *usage, bool may_ask, GError **error)
{
    if (usage->how == BY_DEFAULT && session->sensors->visible->len > 1 && !session->spec.named)
        return error_fail(
            error, "the warm-up did not show which GPUs the job uses; name them with --gpus");
    for (guint i = 0; i < session->sensors->gpus->len; i++) {
        GpuControl *control = &session->controls[i];
        if (!usage->gpus[i].used)
            continue;
        if (!session_take(session, control, error))
            return false;
        if (session_lacks_statement(session, control) &&
            !gpu_control_demand_statement(control, KNOB_CLOCK, may_ask, error))
            return false;
    }
    return true;
}

/* Whether a run has shown another user's process, and sharing is not allowed. */
static bool session_is_intruded(const ControlSession *session, Evidence evidence)
{
    return !session->spec.terms.allow_shared &&
           attribution_is_shared(evidence, evidence & SEEN_JOB ? BY_PROCESS : BY_ACTIVITY);
}

/* It does nothing unless Slurm sets the clock. */
static bool session_ask_slurm(ControlSession *session, const Settings *settings, GError **error)
{
    if (!session->spec.by_slurm)
        return true;
    return gpu_freq_set(&session->freq, settings->value[KNOB_CLOCK], error);
}

/* As gpu_control_complaint, with what to do about it if that is known. */
static char *session_complaint_about(const ControlSession *session, const GpuControl *control)
{
    g_autofree char *complaint = gpu_control_complaint(control);
    if (complaint && session->spec.by_slurm)
        return g_strconcat(complaint, ". ", GPU_FREQ_ADVICE, NULL);
    return g_steal_pointer(&complaint);
}

bool session_watch(ControlSession *session, const Accumulator *so_far, GError **error)
{
    for (guint i = 0; i < session->sensors->gpus->len; i++) {
        GpuControl *control = &session->controls[i];
        if (control->gpu->fresh)
            gpu_control_observe(control);
        if (control->taken && (session_is_intruded(session, so_far->gpus[i].run.evidence) ||
                               gpu_control_is_overruled(control)))
            return gpu_control_fail(control, error, "someone else is using it");
    }
    if (session->guardian && !guardian_is_alive(session->guardian))
        return error_fail(error, "the guardian has gone");
    return true;
}

bool session_steer(ControlSession *session, const Settings *settings, GError **error)
{
    if (!session_ask_slurm(session, settings, error))
        return false;
    EACH_CONTROL (control, session)
        if (control->taken && !gpu_control_apply(control, session->guardian, settings, error))
            return false;
    return true;
}

char *session_complaint(const ControlSession *session)
{
    char *complaint = NULL;
    EACH_CONTROL (control, session)
        complaint = complaint ?: session_complaint_about(session, control);
    return complaint;
}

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
