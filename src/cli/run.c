#include "cli/command.h"
#include "render/style.h"
#include "view/run_view.h"

#include <unistd.h>

static char *repeats_text, *warmups_text, *price_text, *carbon_text, **figure_specs;
static gboolean no_wait;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("runs", 'n', &repeats_text, "N", "Measure N runs and give 95% intervals (1)"),
    OPTION_VALUE("warmup", 'w', &warmups_text, "N", "First make N runs that are not counted (0)"),
    OPTION_REPEATED("metric", 'm', &figure_specs, "NAME=REGEX",
                    "Take a figure from the output; give it per joule"),
    OPTION_VALUE("price", 0, &price_text, "PER_KWH", "Price of a kWh, in any currency"),
    OPTION_VALUE("carbon", 0, &carbon_text, "G_PER_KWH", "Grams of CO2e per kWh"),
    OPTION_NO_WAIT(&no_wait),
    OPTION_END,
};

static int run_run(const Invocation *call, GError **error)
{
    unsigned repeats = 1, warmups = 0;
    Tariff tariff = {NAN, NAN};
    if (!units_parse_count("--runs", repeats_text, 1, &repeats, error) ||
        !units_parse_count("--warmup", warmups_text, 0, &warmups, error) ||
        !units_parse_amount("--price", price_text, &tariff.price_per_kwh, error) ||
        !units_parse_amount("--carbon", carbon_text, &tariff.carbon_g_per_kwh, error))
        return ERROR_USAGE;
    if (!call->args[0])
        return error_usage(error, "run needs a command, as in 'gpugauge run -- ./job'");

    g_autoptr(Gpus) gpus = gpus_open(call->sysroot);
    g_autoptr(Rig) rig = rig_new(gpus, call->gpus, call->meters, figure_specs, error);
    if (!rig)
        return ERROR_USAGE;
    rig_warn(rig, style_message);

    JobSpec spec = {call->args, call->json ? STDERR_FILENO : STDOUT_FILENO, STDERR_FILENO, no_wait,
                    style_message};
    g_autoptr(Series) series = series_measure(rig, &spec, warmups, repeats, error);
    if (!series)
        return ERROR_FAILED;
    if (call->json)
        json_print(run_view_json(series, call->args, tariff), stdout);
    else
        run_view_print(series, call->args, tariff, stderr);
    return series->status;
}

const Command RUN_COMMAND = {
    .name = "run",
    .arguments = "-- COMMAND [ARGUMENT...]",
    .summary = "Measure the time and energy of a command",
    .examples = "  gpugauge run -- python train.py\n"
                "  gpugauge run -n 5 --warmup 1 --json -- ./bench > result.json\n"
                "  gpugauge run --metric 'tokens=([0-9]+) tokens' --price 0.28 -- ./infer",
    .traits = TAKES_COMMAND | USES_GPUS | USES_METERS,
    .options = OPTIONS,
    .run = run_run,
};
