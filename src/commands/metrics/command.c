#include "cli/shared_flags.h"
#include "commands/metrics/metrics_view.h"

static gboolean csv, markdown;

static const GOptionEntry OPTIONS[] = {
    OPTIONS_FORMAT(&csv, &markdown),
    OPTION_END,
};

static int run_metrics(const Invocation *call, GError **error)
{
    TableFormat format;
    if (!table_choose_format(csv, markdown, call->json, &format, error))
        return ERROR_USAGE;
    if (call->json)
        json_print(metrics_view_json(), stdout);
    else
        metrics_view_print(format, stdout);
    return 0;
}

const Command METRICS_COMMAND = {
    .name = "metrics",
    .summary = "List every metric, with its unit and source",
    .examples = "  gpugauge metrics\n"
                "  gpugauge metrics --json",
    .options = OPTIONS,
    .run = run_metrics,
};
