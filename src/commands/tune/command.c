#include "cli/control_flags.h"
#include "commands/tune/tune_view.h"
#include "render/style.h"
#include "results/report.h"

static TuneFlags flags;
static char *store_path = STORE_DEFAULT_PATH, *html_path;

static const GOptionEntry OPTIONS[] = {
    OPTION_MAX_SLOWDOWN(&flags.max_slowdown, "How much slower the job may be (5)"),
    OPTION_VALUE("knob", 0, &flags.knob, "clock|power-cap",
                 "What to tune (the clock, if that is safe)"),
    OPTION_VALUE("objective", 0, &flags.objective, "energy|edp", "What to minimise (energy)"),
    OPTION_VALUE("max-runs", 0, &flags.max_runs, "N", "The most measurements (15)"),
    OPTION_BASE_POWER(&flags.base_power),
    OPTION_METRIC,
    OPTION_VALUE("throughput", 0, &flags.throughput, "NAME", "Let this metric stand in for time"),
    OPTIONS_TRIAL(flags.trial),
    OPTION_FLAG("live", 0, &flags.live, "Run the job once, and tune it as it runs"),
    OPTION_VALUE("progress", 0, &flags.progress, "REGEX",
                 "Matches its step number, or once per unit of work"),
    OPTION_VALUE("window", 0, &flags.window, "TIME",
                 "The least time for which a setting is tried (500ms)"),
    OPTION_STORE(&store_path),
    OPTION_HTML(&html_path),
    OPTIONS_TERMS,
    OPTION_CONTROL,
    OPTION_END,
};

static int run_tune(const Invocation *call, GError **error)
{
    Settings none;
    Terms terms;
    if (!call->args[0])
        return error_usage(error, "tune needs a command, as in 'gpugauge tune -- ./job'");
    if (!settings_parse(&setting_flags, &none, &terms, error))
        return ERROR_USAGE;
    if (!report_check_html(html_path, store_path, error))
        return ERROR_FAILED;
    JobSpec job = command_job(call, call->json, flags.trial.no_wait);
    g_autoptr(Tune) tune = tune_new(&flags, &job, metric_flags, error);
    g_autoptr(Experiment) experiment =
        tune ? control_flags_open_experiment(call,
                                             (ExperimentNeeds){tune->knobs, !flags.knob, true,
                                                               &none, &terms, store_path, NULL},
                                             error)
             : NULL;
    if (!experiment || !tune_run(tune, experiment, error))
        return ERROR_FAILED;
    control_flags_tell_saved(experiment, store_path);
    g_autofree char *shared = control_flags_as_typed(call);
    if (call->json)
        json_print(tune_view_json(tune, shared), stdout);
    else
        tune_view_print(tune, shared, flags.live ? stderr : stdout);
    bool is_told = call->json || !flags.live || !ferror(stderr);
    g_autoptr(GError) failure = NULL;
    if (html_path && !experiment->store)
        error_set(&failure, ERROR_FAILED, "%s is not written, since it is made from the store",
                  html_path);
    else
        report_save_html(experiment->store, experiment->id, html_path, &failure);
    if (failure)
        style_message("%s", failure->message);
    /* A live job's own status outweighs ours. */
    return failure || !is_told ? tune->status ?: ERROR_FAILED : tune->status;
}

const Command TUNE_COMMAND = {
    .name = "tune",
    .arguments = "-- COMMAND [ARGUMENT...]",
    .summary = "Find the clock or power cap at which a command costs least",
    .examples = "  gpugauge tune -- ./solver\n"
                "  gpugauge tune --max-slowdown 10 --base-power 200 -- python infer.py\n"
                "  gpugauge tune --live --progress 'step ([0-9]+)' -- python train.py",
    .traits = TAKES_COMMAND | USES_GPUS | USES_METERS,
    .options = OPTIONS,
    .changes_gpus = command_always,
    .run = run_tune,
};
