#include "cli/command.h"
#include "view/metrics_view.h"

static gboolean markdown;

static const GOptionEntry OPTIONS[] = {
    OPTION_FLAG("markdown", 0, &markdown, "Print a Markdown table"),
    OPTION_END,
};

static int run_metrics(const Invocation *call, GError **error)
{
    if (call->json && markdown)
        return error_usage(error, "--json and --markdown are two formats; choose one");
    if (call->json)
        json_print(metrics_view_json(), stdout);
    else
        metrics_view_print(markdown ? TABLE_MARKDOWN : TABLE_TEXT, stdout);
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
