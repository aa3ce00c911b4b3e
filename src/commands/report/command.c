#include "cli/meter_flags.h"
#include "render/style.h"
#include "results/report.h"
#include "store/merge.h"

static ReportOptions options;
static char *path = STORE_DEFAULT_PATH;

static const GOptionEntry OPTIONS[] = {
    OPTION_STORE(&path),
    OPTIONS_FORMAT(&options.csv, &options.markdown),
    OPTION_FLAG("runs", 0, &options.runs, "Give a row for each run"),
    OPTION_FURTHER_SLOWDOWN(&options.max_slowdown),
    OPTION_HTML(&options.html),
    OPTION_VALUE("meter", 0, &options.meter_path, "FILE",
                 "Take the energy from this log of a facility's meters"),
    OPTION_VALUE("meter-table", 0, &options.meter.table, "NAME", "Its table, if it is SQLite"),
    OPTIONS_METER(options.meter),
    OPTION_END,
};

static int run_report(const Invocation *call, GError **error)
{
    ReportRequest request;
    options.json = call->json;
    if (!report_request_parse(&options, call->args, &request, error))
        return ERROR_USAGE;
    if (!report_check_html(options.html, path, error) || !merge_all(path, style_message, error))
        return ERROR_FAILED;
    g_autoptr(Store) store = store_open(path, false, error);
    return store && report_print(store, &request, stdout, error) ? 0 : ERROR_FAILED;
}

const Command REPORT_COMMAND = {
    .name = "report",
    .arguments = "[ID|last]",
    .summary = "List the stored experiments, or print one",
    .examples =
        "  gpugauge report                        the experiments in " STORE_DEFAULT_PATH "\n"
        "  gpugauge report last --max-slowdown 3\n"
        "  gpugauge report 4 --store lab.db --markdown > result.md\n"
        "  gpugauge report last --html result.html\n"
        "  gpugauge report last --runs --csv > runs.csv",
    .traits = TAKES_WORDS,
    .options = OPTIONS,
    .run = run_report,
};
