#include "cli/command.h"
#include "logs/log_set.h"
#include "render/style.h"
#include "view/summary_page.h"
#include "view/summary_view.h"

static SummaryOptions options;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("since", 0, &options.since, "TIME", "Start at this date, time or Unix time"),
    OPTION_VALUE("until", 0, &options.until, "TIME", "End with this date, time or Unix time"),
    OPTION_VALUE("by", 0, &options.by, "WHAT", "Break down by recording, day or process"),
    OPTION_VALUE("columns", 0, &options.columns, "NAMES", "The columns of a log without a header"),
    OPTION_VALUE("interval", 'i', &options.interval, "DURATION",
                 "The spacing of a log whose times are absent or rounded"),
    OPTION_VALUE("date-order", 0, &options.date_order, "dmy|mdy", "How to read 01/02/2026"),
    OPTION_VALUE("decimal", 0, &options.decimal, "point|comma", "How to read 1,234 and 1.234"),
    OPTION_VALUE("html", 0, &options.html, "FILE", "Also write a page with charts"),
    OPTION_END,
};

static int run_analyze(const Invocation *call, GError **error)
{
    SummaryQuery query;
    if (!summary_query_parse(&options, &query, error))
        return ERROR_USAGE;
    if (!summary_page_check(options.html, call->args, error))
        return ERROR_FAILED;
    g_autoptr(Summary) summary = summary_read(call->args, &query, error);
    if (!summary)
        return ERROR_FAILED;
    if (call->json)
        json_print(summary_view_json(summary), stdout);
    else
        summary_view_write(summary, TABLE_TEXT, stdout);
    /* The notes belong below the figures, also when both streams go into one pipe. */
    fflush(stdout);
    summary_view_explain(summary);
    log_set_hint(call->args, style_message);
    return !options.html || summary_page_save(summary, options.html, error) ? 0 : ERROR_FAILED;
}

const Command ANALYZE_COMMAND = {
    .name = "analyze",
    .arguments = "[LOG...]",
    .summary = "Summarise logs of gpugauge, monitor_gpu.sh, nvidia-smi or dmon",
    .examples = "  gpugauge analyze                       gpu_demon.log, or what is piped in\n"
                "  gpugauge analyze node*.log --by day --since 2026-01-05\n"
                "  gpugauge analyze --by process --json\n"
                "  gpugauge analyze --html usage.html\n"
                "  gpugauge analyze bare.csv --columns timestamp,index,power.draw\n"
                "  nvidia-smi dmon -c 60 | gpugauge analyze --interval 1",
    .traits = TAKES_FILES,
    .options = OPTIONS,
    .run = run_analyze,
};
