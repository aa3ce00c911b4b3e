/* Drives the live tuner. Whatever goes wrong here restores the GPUs and lets the job run on. */
#include "base/clock.h"
#include "base/signals.h"
#include "commands/tune/tune.h"
#include "job/host_energy.h"
#include "job/progress_source.h"
#include "optimize/live.h"

static const double DOUBT_PATTERN_AFTER_S = 60, CHECK_SHARING_EVERY_S = 1;

typedef struct {
    Tune *tune;
    Experiment *experiment;
    ProgressSource *source;
    Usage usage;
    GPtrArray *gpus; /* of Gpu: those that are tuned */
    Live *live;      /* NULL until the job's GPUs and the knob are known */
    LiveOrder order;
    double load_mhz, doubt_at_s, first_progress_s, live_since_s, last_call_s, checked_s;
    bool has_held;
    GError *failure;
} Work;

/* A meter of the whole machine is too slow for windows of a second. */
static MeterGroup host_group(const Work *work)
{
    return host_energy_quick_group(work->experiment->sensors, work->gpus);
}

static double energy_until(const Work *work, const Accumulator *so_far, double now_s)
{
    return work->tune->base_power_w * (now_s - work->live_since_s) +
           accumulator_quick_energy_j(so_far, work->gpus, host_group(work), now_s);
}

static bool start_tuner(Work *work, GError **error)
{
    Tune *tune = work->tune;
    SearchGoal goal;
    g_autoptr(GArray) settings = tune_choose(tune, work->experiment, work->load_mhz, &goal, error);
    if (!settings)
        return false;
    LiveTiming timing = {tune->window_s, 0};
    g_clear_pointer(&work->gpus, g_ptr_array_unref);
    work->gpus = session_gpus(work->experiment->session);
    for (guint i = 0; i < work->gpus->len; i++) {
        SensorLag lag = ((const Gpu *)work->gpus->pdata[i])->info.power_lag;
        timing.lag_s = fmax(timing.lag_s, (lag.window_s + lag.refresh_s) / 2);
    }
    g_clear_pointer(&work->live, live_free);
    work->last_call_s = work->live_since_s = clock_now_s();
    work->live = live_new(&goal, timing, work->live_since_s);
    work->order = (LiveOrder){SEARCH_BASELINE, LIVE_STARTING};
    tune->covers = totals_coverage_with(&work->usage, host_group(work));
    return true;
}

/* The job's own start is its warm-up at the baseline. */
static bool prepare(Work *work, const Accumulator *so_far, GError **error)
{
    Experiment *experiment = work->experiment;
    if (!known(work->first_progress_s))
        return true;
    for (guint i = 0; i < experiment->sensors->gpus->len; i++)
        work->usage.gpus[i].evidence = so_far->gpus[i].run.evidence;
    work->usage.how = attribution_decide(work->usage.gpus, experiment->sensors->gpus->len);
    work->load_mhz = NAN;
    for (guint i = 0; i < experiment->sensors->gpus->len; i++)
        if (work->usage.gpus[i].used)
            work->load_mhz = fmax(work->load_mhz, spread_max(&so_far->gpus[i].run.clock_mhz));
    bool overdue = clock_now_s() > work->first_progress_s + SESSION_REACH_TOP_WITHIN_S;
    if (!known(work->load_mhz) || (work->usage.how == BY_DEFAULT && !overdue))
        return true;
    if (!session_adopt(experiment->session, &work->usage, false, error))
        return false;
    bool awaits_top = session_in_doubt(experiment->session, KNOB_CLOCK) != NULL;
    return (awaits_top && !overdue) ||
           (session_watch(experiment->session, so_far, error) && start_tuner(work, error));
}

static void announce(const Work *work, LiveOrder order)
{
    if (order.phase == work->order.phase || order.phase == LIVE_STARTING)
        return;
    Settings settings = tune_settings(work->tune, order.setting);
    g_autofree char *text = settings_text(&settings);
    if (order.phase == LIVE_HOLDING)
        work->experiment->notify("holding the GPU at %s%s",
                                 order.setting == SEARCH_BASELINE ? "the " : "", text);
    else
        work->experiment->notify("%s the %s",
                                 order.phase == LIVE_SEARCHING ? "searching for the best value of"
                                                               : "confirming that value of",
                                 KNOBS[work->tune->knob].title);
}

static bool obey(Work *work, LiveOrder order, GError **error);

static bool reject(Work *work, const char *why, GError **error)
{
    if (!work->has_held) {
        Settings baseline = settings_baseline();
        if (!tune_drop_clock(work->tune, work->experiment, why))
            return error_fail(error, "%s", why);
        return session_steer(work->experiment->session, &baseline, error) &&
               start_tuner(work, error);
    }
    work->last_call_s = clock_now_s();
    return obey(work, live_reject(work->live, work->last_call_s), error);
}

static bool obey(Work *work, LiveOrder order, GError **error)
{
    announce(work, order);
    bool changes = order.setting != work->order.setting;
    work->order = order;
    Settings settings = tune_settings(work->tune, order.setting);
    g_autoptr(GError) failure = NULL;
    if (!changes || session_steer(work->experiment->session, &settings, &failure))
        return true;
    if (order.setting != SEARCH_BASELINE &&
        (failure->code == ACTUATOR_REFUSED || failure->code == LEASE_NOT_HELD))
        return reject(work, failure->message, error);
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static bool check_setting(Work *work, GError **error)
{
    ControlSession *session = work->experiment->session;
    if (!session_can_judge(session))
        return true;
    g_autofree char *complaint = session_complaint(session);
    if (work->order.setting == SEARCH_BASELINE)
        return !complaint || error_fail(error, "%s", complaint);
    work->has_held |= !complaint;
    if (complaint)
        return reject(work, complaint, error);
    double limit_mhz = work->tune->knob == KNOB_CLOCK ? session_clock_limit(session) : NAN;
    return !known(limit_mhz) || obey(work, live_limit(work->live, limit_mhz), error);
}

static bool check_unshared(Work *work, const Accumulator *so_far, GError **error)
{
    if (clock_now_s() < work->checked_s + CHECK_SHARING_EVERY_S)
        return true;
    work->checked_s = clock_now_s();
    g_autoptr(Run) run = run_so_far(so_far);
    return experiment_check_unshared(work->experiment, run, &work->usage, error);
}

static bool steer(Work *work, const Accumulator *so_far, const GArray *milestones, GError **error)
{
    if (!session_watch(work->experiment->session, so_far, error))
        return false;
    if (!work->live)
        return prepare(work, so_far, error);
    if (!check_unshared(work, so_far, error))
        return false;
    if (!session_has_acted(work->experiment->session))
        live_await(work->live, clock_now_s());
    for (guint i = 0; i < milestones->len; i++) {
        ProgressReport milestone = g_array_index(milestones, ProgressReport, i);
        if (milestone.series != 0)
            continue;
        work->last_call_s = fmax(work->last_call_s, milestone.at_s);
        if (!obey(work, live_progress(work->live, work->last_call_s, milestone.done), error))
            return false;
    }
    double now_s = work->last_call_s = clock_now_s();
    return obey(work, live_energy(work->live, now_s, energy_until(work, so_far, now_s)), error) &&
           check_setting(work, error);
}

static bool observe(void *data, const Accumulator *so_far)
{
    Work *work = data;
    g_autoptr(GArray) milestones = progress_source_take(work->source);
    if (milestones->len > 0 && !known(work->first_progress_s))
        work->first_progress_s = clock_now_s();
    if (clock_now_s() > work->doubt_at_s && progress_source_doubt(work->source)) {
        work->doubt_at_s = INFINITY;
        work->experiment->notify("so far %s", progress_source_doubt(work->source));
    }
    if (work->failure || steer(work, so_far, milestones, &work->failure))
        return true;
    work->experiment->notify("tuning has stopped, and the job runs on: %s", work->failure->message);
    g_autoptr(GError) error = NULL;
    if (!experiment_restore(work->experiment, &error))
        work->experiment->notify("%s", error->message);
    return true;
}

/* The tuner saw the job only from when it was ready, so its shares are of less than the whole. */
static void conclude(Work *work, const Run *run, const Totals *totals)
{
    Tune *tune = work->tune;
    if (work->failure)
        tune->trouble = g_strdup(work->failure->message);
    else if (!work->live)
        tune->trouble = g_strdup(known(work->first_progress_s)
                                     ? "the job ended before it was seen at work on a GPU"
                                     : progress_source_doubt(work->source) ?: "the job ended at once");
    if (!work->live)
        return;
    LiveResult result = live_result(work->live);
    tune->result = result.tuned;
    if (result.tuned.reason == TUNER_UNFINISHED && !tune->trouble)
        tune->trouble = g_strdup(progress_source_doubt(work->source));
    /* Without pairs there is only the search's forecast. */
    if (!known(result.job_saved_j.low))
        return;
    /* Nor is there a share of a total that is not known. */
    if (totals->marks & MARK_PARTIAL && work->failure)
        return;
    double used_j =
        totals_with(run, &work->usage, host_group(work)).total_j + tune->base_power_w * run->time_s;
    double tuned_s = work->last_call_s - work->live_since_s;
    double baseline_s = tuned_s / (1 + result.job_slowdown_pct.mean / 100);
    tune->job_saved_j = result.job_saved_j;
    tune->job_saved_pct = stats_scale(result.job_saved_j, 100 / (used_j + result.job_saved_j.mean));
    tune->job_slowdown_pct =
        stats_scale(result.job_slowdown_pct, baseline_s / (run->time_s - tuned_s + baseline_s));
}

static void keep(Work *work, Run *run)
{
    Tune *tune = work->tune;
    usage_add(&work->usage, run);
    Totals totals = totals_of(run, &work->usage);
    bool is_sound = experiment_check_gpus(work->experiment, run, &work->usage,
                                          work->failure ? NULL : &work->failure);
    conclude(work, run, &totals);
    tune->status = run->outcome.status ?: is_sound ? 0 : ERROR_FAILED;
    double setting = tune->result.setting;
    run->marks |= work->live ? MARK_HELD_LATE : 0;
    TuneRun entry = {"live",      0,   tune->knob, setting, run_outcome(run),
                     run->time_s, NAN, NAN,        totals};
    g_array_append_val(tune->runs, entry);
    Place place = {tune_settings(tune, known(setting) ? setting : SEARCH_BASELINE), NULL, "live",
                   0};
    experiment_add_run(work->experiment, &place, run, &work->usage,
                       NULL); /* a tune outlasts its store */
}

bool tune_live(Tune *tune, Experiment *experiment, GError **error)
{
    guardian_spare_jobs();
    signals_capture();
    RunSpec spec = tune->run;
    g_autoptr(ProgressSource) source = progress_source_new(&tune->progress, &spec.job, error);
    if (!source)
        return false;
    Work work = {.tune = tune,
                 .experiment = experiment,
                 .source = source,
                 .first_progress_s = NAN,
                 .doubt_at_s = clock_now_s() + DOUBT_PATTERN_AFTER_S};
    usage_init(&work.usage, experiment->sensors);
    spec.observe = observe;
    spec.data = &work;
    g_autoptr(Run) run = run_measure(experiment->sensors, &spec, error);
    if (run)
        keep(&work, run);
    g_autoptr(GError) loss = NULL;
    if (!progress_source_finish(source, &loss)) {
        experiment->notify("%s", loss->message);
        tune->status = tune->status ?: ERROR_FAILED;
    }
    usage_clear(&work.usage);
    g_clear_pointer(&work.live, live_free);
    g_clear_pointer(&work.gpus, g_ptr_array_unref);
    g_clear_error(&work.failure);
    return run != NULL;
}
