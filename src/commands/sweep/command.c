#include "cli/control_flags.h"
#include "commands/sweep/sweep.h"
#include "render/style.h"
#include "results/report.h"

static SweepFlags flags;
static char *store_path = STORE_DEFAULT_PATH, *html_path;
static gboolean detach, dry_run;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("clocks", 0, &flags.clocks, "LIST", "MHz: numbers, FROM:TO:STEP, default or all"),
    OPTION_VALUE("power-caps", 0, &flags.caps, "LIST", "W: numbers, FROM:TO:STEP, default or all"),
    OPTION_REPEATED("param", 'p', &flags.params, "NAME=A,B", "Values for {NAME} in the command"),
    OPTION_VALUE("runs", 'n', &flags.repeats, "N", "Measurements of each combination (3)"),
    OPTION_METRIC,
    OPTIONS_TRIAL(flags.trial),
    OPTION_STORE(&store_path),
    OPTION_HTML(&html_path),
    OPTION_FLAG("fresh", 0, &flags.fresh, "Do not resume an unfinished sweep"),
    OPTION_FLAG("no-warmup", 0, &flags.no_warmup,
                "Warm up only if that is needed to find the GPUs"),
    OPTIONS_HELD,
    OPTION_CONTROL,
    OPTION_SLURM("Submit a job array, one task for each block"),
    OPTION_FLAG("detach", 0, &detach, "With --slurm, do not wait"),
    OPTION_FLAG("dry-run", 0, &dry_run, "With --slurm, only show the script"),
    {"block", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &flags.block, "A task's one block",
     "N"},
    OPTION_END,
};

static bool changes_gpus(void)
{
    return !slurm_flag && (flags.clocks || flags.caps || control_flags_hold_any());
}

static Experiment *run_on_cluster(const Invocation *call, const Sweep *sweep, unsigned *failures,
                                  GError **error)
{
    const char *const OURS[] = {"store", "html", "fresh", "detach", "dry-run", NULL};
    g_auto(GStrv) task_flags = command_respell(call, OPTIONS, OURS);
    SlurmOptions spec = {slurm_flag, task_flags, store_path, detach, style_message};
    if (!dry_run)
        return sweep_array_run(sweep, &spec, failures, error);
    sweep_array_print(sweep, &spec, error);
    return NULL;
}

static Experiment *run_here(const Invocation *call, Sweep *sweep, const Terms *terms,
                            unsigned *failures, GError **error)
{
    ExperimentNeeds needs = {sweep_knobs(sweep), false, true, &sweep->fixed, terms,
                             store_path,         NULL};
    g_autoptr(Experiment) experiment = control_flags_open_experiment(call, needs, error);
    return experiment && sweep_run(sweep, experiment, failures, error)
               ? g_steal_pointer(&experiment)
               : NULL;
}

static int run_sweep(const Invocation *call, GError **error)
{
    Settings fixed;
    Terms terms;
    if (!call->args[0])
        return error_usage(error,
                           "sweep needs a command, as in 'gpugauge sweep --clocks all -- ./job'");
    if ((detach || dry_run) && !slurm_flag)
        return error_usage(error, "--detach and --dry-run go with --slurm");
    if (!settings_parse(&setting_flags, &fixed, &terms, error) ||
        !report_check_html(html_path, store_path, error))
        return ERROR_FAILED;
    g_autoptr(Sweep) sweep = sweep_new(&flags, &fixed, call->args, style_message, error);
    if (!sweep)
        return ERROR_USAGE;
    unsigned failures = 0;
    g_autoptr(Experiment) experiment = slurm_flag ? run_on_cluster(call, sweep, &failures, error)
                                                  : run_here(call, sweep, &terms, &failures, error);
    if (!experiment || (detach && !call->json))
        return 0;
    if (!detach)
        control_flags_tell_saved(experiment, store_path);
    if (!report_experiment(experiment->store, experiment->id, call->json, stdout, error) ||
        !report_save_html(experiment->store, experiment->id, html_path, error))
        return ERROR_FAILED;
    if (failures > 0)
        return error_fail(error, "%u of the measurements failed or did not hold their setting",
                          failures);
    return 0;
}

const Command SWEEP_COMMAND = {
    .name = "sweep",
    .arguments = "-- COMMAND [ARGUMENT...]",
    .summary = "Measure a command at every listed clock, power cap and parameter",
    .examples = "  gpugauge sweep --clocks default,900:1410:105 -- ./solver\n"
                "  gpugauge sweep --power-caps all -n 5 -- python train.py\n"
                "  gpugauge sweep --param batch=32,64,128 -- ./infer --batch {batch}\n"
                "  gpugauge sweep --slurm='-p gpu -t 60' --clocks all -n 5 -- ./solver",
    .traits = TAKES_COMMAND | USES_GPUS | USES_METERS,
    .options = OPTIONS,
    .changes_gpus = changes_gpus,
    .run = run_sweep,
};
