#include "experiment/node_agent.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/signals.h"
#include "experiment/job_gpus.h"
#include "experiment/live_agent.h"
#include "experiment/node_report.h"
#include "experiment/node_spec.h"
#include "slurm/agents.h"

#include <unistd.h>

/* Interim reports thin out as a run goes on, since the controller hears every node's. */
static const double INTERIM_SHARE = 0.01, SHORTEST_INTERIM_S = 0.25, LONGEST_INTERIM_S = 30;

/* Between them, it shows that it is still there. */
static const double ALIVE_EVERY_S = 5;

/* What these say of the whole job is for the controller to decide. */
static const Mark CONTROL_MARKS = MARK_NOT_HELD | MARK_HELD_LATE | MARK_UNVERIFIED;

typedef struct {
    Experiment *experiment;
    GHashTable *usages; /* of Usage, by the controller's number */
    Target *job;
    bool has_job;

    /* Of the run that is under way. */
    Usage *usage;
    LiveAgent *live; /* in a live tune */
    double since_s, due_s, alive_s;
    bool warned; /* a signal has come, which Slurm may follow with KILL */
    bool holds_gpu, has_let_go;
} Serving;

static void say_event(const char *kind, const char *text, bool flag)
{
    agents_say(json_pack("{ss so sb}", "event", kind, "text", json_text(text), "flag", flag));
}

G_GNUC_PRINTF(1, 2) static void say_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    say_event("note", text, false);
}

static void say_interim(Serving *serving, const Accumulator *so_far)
{
    double now_s = clock_now_s();
    if (!serving->warned && signals_stop_was_asked()) {
        serving->warned = true;
        serving->since_s = serving->due_s = now_s;
    }
    if (now_s < serving->due_s)
        return;
    serving->due_s = now_s + CLAMP(INTERIM_SHARE * (now_s - serving->since_s), SHORTEST_INTERIM_S,
                                   LONGEST_INTERIM_S);
    /* What half a run suggests about the job's GPUs is not kept. */
    Usage usage;
    usage_init(&usage, so_far->sensors);
    for (guint i = 0; i < so_far->sensors->gpus->len; i++)
        usage.gpus[i] = serving->usage->gpus[i];
    g_autoptr(Run) run = run_so_far(so_far);
    usage_add(&usage, run);
    agents_say(node_report_say(run, &usage, false));
    usage_clear(&usage);
}

static void put_summary(const Serving *serving, json_t *object)
{
    g_autoptr(ControlSummary) summary = experiment_summary(serving->experiment);
    json_object_set_new(object, "summary", control_summary_to_json(summary));
    json_object_set_new(object, "has_control",
                        json_boolean(experiment_has_control(serving->experiment)));
    json_object_set_new(object, "has_job", json_boolean(serving->has_job));
}

static void say_sample(Serving *serving, const Accumulator *so_far)
{
    bool has_news;
    json_t *sample = live_agent_take_sample(serving->live, so_far, &has_news);
    if (!sample)
        return;
    json_put_text(sample, "event", "sample");
    serving->has_job |= live_agent_has_job(serving->live);
    if (has_news)
        put_summary(serving, sample);
    agents_say(sample);
}

static void say_if_let_go(Serving *serving)
{
    const ControlSession *session = serving->experiment->session;
    bool has_failed = true;
    const char *why = serving->live ? live_agent_why_let_go(serving->live)
                      : session     ? session_why_let_go(session, &has_failed)
                                    : NULL;
    if (why && !serving->has_let_go)
        say_event("let_go", why, has_failed);
    serving->has_let_go = why != NULL;
}

static bool observe(void *data, const Accumulator *so_far)
{
    Serving *serving = data;
    ControlSession *session = serving->experiment->session;
    for (char *line; (line = target_take_line(serving->job)); g_free(line)) {
        g_autoptr(json_t) request = json_loads(line, 0, NULL);
        if (serving->live)
            live_agent_obey(serving->live, request);
        else if (session && agents_is_asked(request, "let_go"))
            session_let_go(session, "another node could not go on");
    }
    if (serving->live)
        live_agent_watch(serving->live, so_far);
    /* A controller that is suspended reads nothing, and the GPUs must still be watched. */
    if (!io_is_ready(STDOUT_FILENO))
        return true;
    say_if_let_go(serving);
    if (serving->live)
        say_sample(serving, so_far);
    if (target_holds_gpu(serving->job) != serving->holds_gpu)
        say_event("holds", NULL, serving->holds_gpu = target_holds_gpu(serving->job));
    if (clock_now_s() > serving->alive_s + ALIVE_EVERY_S) {
        serving->alive_s = clock_now_s();
        say_event("alive", NULL, true);
    }
    say_interim(serving, so_far);
    return true;
}

/* A request with a time between samples is for a live tune. */
static Run *run_as_asked(Serving *serving, const json_t *request, GError **error)
{
    Experiment *experiment = serving->experiment;
    RunSpec spec = {.target = serving->job,
                    .fine_power = json_is_true(json_object_get(request, "fine_power")),
                    .fine_load = json_is_true(json_object_get(request, "fine_load")),
                    .observe = observe,
                    .data = serving};
    double step_s = json_find_quantity(request, "sample_step_s");
    Settings settings = settings_from_json(json_object_get(request, "settings"));
    if (!known(step_s) || !experiment->session)
        return experiment_measure(experiment, &spec, &settings, serving->usage, error);
    g_autoptr(LiveAgent) live = serving->live = live_agent_new(experiment, step_s);
    Run *run = run_measure(experiment->sensors, &spec, error);
    serving->live = NULL;
    return run;
}

/* Gives the last object of its report. */
static json_t *measure(Serving *serving, const json_t *request, GError **error)
{
    /* A signal between runs was for the job's program. */
    while (signals_wait(0).number)
        continue;
    serving->since_s = clock_now_s();
    serving->due_s = serving->since_s + SHORTEST_INTERIM_S;
    serving->holds_gpu = serving->has_let_go = false;
    g_autoptr(Run) run = run_as_asked(serving, request, error);
    if (!run)
        return NULL;
    usage_add(serving->usage, run);
    serving->has_job |= serving->usage->how != BY_DEFAULT;
    Mark marks = run->marks & CONTROL_MARKS;
    run->marks &= ~CONTROL_MARKS;
    json_t *last = node_report_say(run, serving->usage, true);
    json_put(last, "control_marks", marks);
    json_put_text(last, "not_held", run->not_held);
    json_put_text(last, "advice", run->advice);
    json_object_set_new(last, "gave_way", json_boolean(run->gave_way));
    g_autoptr(GError) lost = NULL;
    if (!experiment_check_gpus(serving->experiment, run, serving->usage, &lost))
        json_put_text(last, "lost", lost->message);
    return last;
}

static void usage_free(void *usage)
{
    usage_clear(usage);
    g_free(usage);
}

static Usage *usage_of(Serving *serving, const json_t *request)
{
    void *key = GINT_TO_POINTER(json_integer_value(json_object_get(request, "usage")));
    Usage *usage = g_hash_table_lookup(serving->usages, key);
    if (!usage) {
        usage_init(usage = g_new(Usage, 1), serving->experiment->sensors);
        g_hash_table_insert(serving->usages, key, usage);
    }
    return usage;
}

/* Gives the beginning of the answer, or NULL. */
static json_t *obey(Serving *serving, const json_t *request, GError **error)
{
    Experiment *experiment = serving->experiment;
    Settings settings = settings_from_json(json_object_get(request, "settings"));
    serving->usage = usage_of(serving, request);
    bool is_unused =
        serving->usage->how == BY_DEFAULT && json_is_true(json_object_get(request, "job_is_seen"));
    if (agents_is_asked(request, "measure"))
        return measure(serving, request, error);
    if (agents_is_asked(request, "describe"))
        sensor_set_read(experiment->sensors, METRIC_BIT(METRIC_POWER_CAP));
    else if (agents_is_asked(request, "prepare") && experiment->session)
        session_prepare(experiment->session, &settings, serving->usage, error);
    else if (agents_is_asked(request, "adopt") && !is_unused)
        experiment_adopt(experiment, serving->usage, error);
    else if (agents_is_asked(request, "restore"))
        experiment_restore(experiment, error);
    return NULL;
}

/* It releases `answer`, which may be NULL. */
static void say_answer(const Serving *serving, json_t *answer, const GError *failure)
{
    answer = answer ?: json_pack("{sb}", "done", true);
    if (failure) {
        json_put_text(answer, "error", failure->message);
        json_put(answer, "code", failure->code);
    }
    if (serving->experiment)
        put_summary(serving, answer);
    agents_say(answer);
}

bool node_agent_serve(const char *spec_text, const char *sysroot, Meters *meters, GError **error)
{
    Guardian *none = NULL;
    ExperimentSpec spec = {
        .meters = meters, .guardian = &none, .session = {.sysroot = sysroot, .notify = say_note}};
    if (!node_spec_read(spec_text, &spec, error))
        return false;
    signals_capture();
    g_autoptr(GError) refusal = NULL;
    g_autoptr(Experiment) experiment = experiment_open(&spec, &refusal);
    if (!experiment && !spec.session.knobs) {
        g_propagate_error(error, g_steal_pointer(&refusal));
        return false;
    }
    g_autofree char *ready = agents_ready_line();
    g_autoptr(Target) job = target_for_slurm_job(ready);
    g_autoptr(GHashTable) usages = g_hash_table_new_full(NULL, NULL, NULL, usage_free);
    Serving serving = {.experiment = experiment, .usages = usages, .job = job};
    for (json_t *request; (request = agents_await_request()); json_decref(request)) {
        g_autoptr(GError) failure = NULL;
        /* These belong to a run that could not begin here. */
        if (json_object_size(request) == 0 || agents_is_asked(request, "let_go"))
            continue;
        json_t *answer = experiment ? obey(&serving, request, &failure) : NULL;
        say_answer(&serving, answer, agents_is_asked(request, "describe") ? refusal : failure);
    }
    return true;
}
