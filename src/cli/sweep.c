#include "experiment/sweep.h"
#include "cli/control_flags.h"
#include "render/style.h"
#include "report/report.h"

static SweepFlags flags;
static char *store_path, *html_path;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("clocks", 0, &flags.clocks, "LIST", "MHz: numbers, FROM:TO:STEP, default or all"),
    OPTION_VALUE("power-caps", 0, &flags.caps, "LIST", "Watts, in the same way"),
    OPTION_REPEATED("param", 'p', &flags.params, "NAME=A,B", "Values for {NAME} in the command"),
    OPTION_VALUE("runs", 'n', &flags.repeats, "N", "Measurements of each combination (3)"),
    OPTION_METRIC,
    OPTIONS_TRIAL(flags.trial),
    OPTION_VALUE("store", 0, &store_path, "FILE",
                 "Where to keep the results (" STORE_DEFAULT_PATH ")"),
    OPTION_VALUE("html", 0, &html_path, "FILE", "Also write a page with charts"),
    OPTION_FLAG("fresh", 0, &flags.fresh, "Do not resume an unfinished sweep"),
    OPTION_FLAG("no-warmup", 0, &flags.no_warmup,
                "Warm up only if that is needed to find the GPUs"),
    OPTIONS_HELD,
    OPTION_END,
};

static bool changes_gpus(void)
{
    return flags.clocks || flags.caps || control_flags_hold_any();
}

static int run_sweep(const Invocation *call, GError **error)
{
    Settings fixed;
    Terms terms;
    if (!call->args[0])
        return error_usage(error,
                           "sweep needs a command, as in 'gpugauge sweep --clocks all -- ./job'");
    if (!settings_parse(&setting_flags, &fixed, &terms, error))
        return ERROR_USAGE;
    if (!report_check_html(html_path, store_path ?: STORE_DEFAULT_PATH, error))
        return ERROR_FAILED;
    g_autoptr(Sweep) sweep = sweep_new(&flags, &fixed, call->args, style_message, error);
    g_autoptr(Lab) lab =
        sweep ? control_flags_open_lab(call, sweep_knobs(sweep), false, &fixed, &terms,
                                       store_path ?: STORE_DEFAULT_PATH, error)
              : NULL;
    unsigned failures;
    if (!lab || !sweep_run(sweep, lab, &failures, error) ||
        !report_experiment(lab->store, lab->experiment, call->json ? REPORT_JSON : REPORT_TEXT,
                           stdout, error) ||
        !report_save_html(lab->store, lab->experiment, html_path, error))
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
                "  gpugauge sweep --param batch=32,64,128 -- ./infer --batch {batch}",
    .traits = TAKES_COMMAND | USES_GPUS | USES_METERS,
    .options = OPTIONS,
    .changes_gpus = changes_gpus,
    .run = run_sweep,
};
