#include "cli/control_flags.h"
#include "commands/run/repeat.h"
#include "results/run_view.h"

static char *repeats_text, *warmups_text, *price_text, *carbon_text, *store_path;
static gboolean no_wait;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("runs", 'n', &repeats_text, "N", "Measure N runs and give 95% intervals (1)"),
    OPTION_VALUE("warmup", 'w', &warmups_text, "N", "First make N runs that are not counted (0)"),
    OPTION_METRIC,
    OPTION_PRICE(&price_text),
    OPTION_VALUE("carbon", 0, &carbon_text, "G_PER_KWH", "Grams of CO2e per kWh"),
    OPTION_NO_WAIT(&no_wait),
    OPTION_LOCAL(&local_flag),
    OPTION_STORE_IF_ASKED(&store_path),
    OPTION_VALUE("clock", 0, &setting_flags.value[KNOB_CLOCK], "MHZ", "Hold the clock"),
    OPTION_VALUE("power-cap", 0, &setting_flags.value[KNOB_POWER_CAP], "W", "Hold the power cap"),
    OPTIONS_HELD,
    OPTION_END,
};

static int run_run(const Invocation *call, GError **error)
{
    unsigned repeats = 1, warmups = 0;
    RunContext context = {call->args, NAN, NAN, NULL, NULL};
    Settings settings;
    Terms terms;
    if (!units_parse_count("--runs", repeats_text, 1, &repeats, error) ||
        !units_parse_count("--warmup", warmups_text, 0, &warmups, error) ||
        !units_parse_amount("--price", price_text, &context.price_per_kwh, error) ||
        !units_parse_amount("--carbon", carbon_text, &context.carbon_g_per_kwh, error) ||
        !settings_parse(&setting_flags, &settings, &terms, error))
        return ERROR_USAGE;
    if (!call->args[0])
        return error_usage(error, "run needs a command, as in 'gpugauge run -- ./job'");

    g_autoptr(Experiment) experiment = control_flags_open_experiment(
        call,
        (ExperimentNeeds){settings_knobs(&settings), false, false, &settings, &terms, store_path},
        error);
    JobSpec job = command_job(call, call->json, no_wait);
    g_autoptr(Series) series =
        experiment ? repeat_run(experiment, &job, &settings, warmups, repeats, error) : NULL;
    if (!series)
        return ERROR_FAILED;
    control_flags_tell_saved(experiment, store_path);
    g_autofree char *held = experiment->session ? settings_text(&settings) : NULL;
    context.held = held;
    context.settings = settings.value;
    if (call->json)
        json_print(run_view_json(series, &context), stdout);
    /* Nothing else may hold the figures, so they go to stderr if stdout does not take them. */
    if (call->json && fflush(stdout) == 0 && !ferror(stdout))
        return series->status;
    clearerr(stderr);
    run_view_print(series, &context, stderr);
    return series->status ?: ferror(stderr) ? ERROR_FAILED : 0;
}

const Command RUN_COMMAND = {
    .name = "run",
    .arguments = "-- COMMAND [ARGUMENT...]",
    .summary = "Measure the time and energy of a command",
    .examples = "  gpugauge run -- python train.py\n"
                "  gpugauge run -n 5 --warmup 1 --json -- ./bench > result.json\n"
                "  gpugauge run --metric 'tokens=([0-9]+) tokens' --price 0.28 -- ./infer\n"
                "  gpugauge run --clock 1200 -- ./solver",
    .traits = TAKES_COMMAND | USES_GPUS | USES_METERS,
    .options = OPTIONS,
    .changes_gpus = control_flags_hold_any,
    .run = run_run,
};
