#include "cli/shared_flags.h"
#include "commands/govern/event_log.h"
#include "commands/govern/governor.h"
#include "commands/govern/holds.h"
#include "commands/govern/undo.h"
#include "device/select.h"
#include "results/status_view.h"

static GovernFlags flags;
static gboolean header;

static const GOptionEntry OPTIONS[] = {
    OPTION_FLAG("status", 0, &flags.status, "Print one report, and change nothing"),
    OPTION_FLAG("header", 0, &header, "Explain the report's columns"),
    OPTION_FLAG("monitor-only", 0, &flags.monitor_only, "Keep reporting, and change nothing"),
    OPTION_REPEATED("app", 0, &flags.apps, "NAME", "Govern only this app (every GPU app)"),
    OPTION_VALUE("min-x", 0, &flags.min_x, "N", "The fewest tasks per GPU (1)"),
    OPTION_VALUE("max-x", 0, &flags.max_x, "N", "The most tasks per GPU (12)"),
    OPTION_VALUE("objective", 0, &flags.objective, "work|energy",
                 "Most work per hour, or per kWh (work)"),
    OPTION_BASE_POWER(&flags.base_power),
    OPTION_VALUE("patience", 0, &flags.patience, "TIME",
                 "The least time at one X before a higher is tried (10m)"),
    OPTION_VALUE("max-task-time", 0, &flags.max_task_time, "TIME",
                 "Warn of a task that runs longer"),
    OPTION_FLAG("auto-suspend", 0, &flags.auto_suspend,
                "Restart such a task, or one that has stalled"),
    OPTION_VALUE("config", 0, &flags.config, "FILE",
                 "taskXDF's settings (" XDF_DEFAULT_PATH ", if it is here)"),
    OPTION_VALUE("report-every", 0, &flags.report_every, "TIME",
                 "Time between reports (5m, or 5 times SECONDS)"),
    OPTION_VALUE("log", 0, &flags.log, "FILE", "Where to append reports and changes"),
    OPTION_FLAG("no-log", 0, &flags.no_log, "Write no log"),
    OPTION_VALUE("data-dir", 0, &flags.data_folder, "DIR", "The client's data folder"),
    OPTION_VALUE("port", 0, &flags.port, "N", "The client's GUI RPC port (31416)"),
    OPTION_END,
};

static int run_govern(const Invocation *call, GError **error)
{
    if (header && call->json)
        return error_usage(error, "--header explains the columns of the text, and has no JSON");
    if (flags.log && flags.no_log)
        return error_usage(error, "give --log or --no-log, not both");
    if (!command_spare_data("--log", flags.log, error))
        return ERROR_USAGE;
    if (header) {
        event_log_print_legend();
        return 0;
    }
    if (call->args[0] && call->args[1])
        return error_usage(error, "govern takes one interval, as in 'gpugauge govern 60'");
    flags.interval = call->args[0];
    g_autoptr(GovernConfig) config = config_new(&flags, call->sysroot, error);
    g_autoptr(Gpus) gpus = config ? gpus_open(call->sysroot) : NULL;
    if (gpus)
        status_view_explain(gpus);
    GPtrArray *list = gpus ? select_measured(gpus, call->gpus, error) : NULL;
    return list && governor_run(config, list, call->json, error) ? 0 : ERROR_FAILED;
}

const Command GOVERN_COMMAND = {
    .name = "govern",
    .arguments = "[SECONDS]",
    .summary = "Keep the right number of BOINC tasks on each GPU",
    .examples = "  gpugauge govern --status\n"
                "  gpugauge govern\n"
                "  gpugauge govern 60 --app einstein_O4AS --max-x 4 --objective energy",
    .traits = TAKES_WORDS | USES_GPUS,
    .options = OPTIONS,
    .run = run_govern,
    .check_leftovers = undo_check,
    .undo_leftovers = undo_governors,
};

static int run_watcher(const Invocation *call, GError **error)
{
    if (!call->args[0])
        return error_usage(error, "govern-watcher is started by 'gpugauge govern'");
    return holds_watch(call->args[0], error) ? 0 : ERROR_FAILED;
}

const Command GOVERN_WATCHER_COMMAND = {
    .name = "govern-watcher",
    .examples = "",
    .traits = TAKES_FILES,
    .run = run_watcher,
};
