#include "cli/command.h"
#include "commands/monitor/monitor.h"
#include "commands/monitor/node_logs.h"
#include "device/select.h"
#include "render/style.h"
#include "results/status_view.h"
#include "slurm/allocation.h"

#include <unistd.h>

static char *duration_text, *interval_text, *output, *fields_text;
static gboolean show_status, analyze, no_wait, local;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("duration", 'd', &duration_text, "TIME", "How long to log; 0 for no end (2h)"),
    OPTION_VALUE("interval", 'i', &interval_text, "TIME", "Time between samples, from 10ms (10s)"),
    OPTION_VALUE("output", 'o', &output, "FILE", "The log; - for stdout (gpu_demon.log)"),
    OPTION_VALUE("fields", 0, &fields_text, "LIST", "More columns: keys of metrics, basic or all"),
    OPTION_FLAG("status", 's', &show_status, "Only show the status"),
    OPTION_FLAG("analyze", 'a', &analyze, "Only summarise LOG (gpu_demon.log)"),
    OPTION_NO_WAIT(&no_wait),
    OPTION_LOCAL(&local),
    OPTION_END,
};

static bool parse_times(const Invocation *call, double *duration_s, double *interval_s,
                        GError **error)
{
    *duration_s = call->args[0] ? 0 : 7200;
    *interval_s = 10;
    if (!units_parse_duration("--duration", duration_text, duration_s, error) ||
        !units_parse_duration("--interval", interval_text, interval_s, error))
        return false;
    if (*interval_s < MONITOR_SHORTEST_INTERVAL_S)
        return error_usage(error, "--interval: '%s' is under the least interval, 10ms",
                           interval_text);
    if (*duration_s == 0)
        *duration_s = INFINITY;
    return true;
}

static GPtrArray *choose_gpus(const Invocation *call, const Gpus *gpus, GError **error)
{
    status_view_explain(gpus);
    g_autoptr(GPtrArray) list = call->args[0] && !call->gpus
                                    ? select_visible(gpus, environ)
                                    : select_named(gpus, call->gpus, error);
    if (list && list->len == 0) {
        error_set(error, ERROR_FAILED, "there is nothing to log%s",
                  gpus->all->len ? ": CUDA_VISIBLE_DEVICES or its AMD kin hides every GPU from the "
                                   "command; name some with --gpus"
                                 : "");
        return NULL;
    }
    return g_steal_pointer(&list);
}

static int record_all_nodes(const Invocation *call, const char *path, double duration_s,
                            double interval_s, GError **error)
{
    JobSpec job = command_job(call, call->json, no_wait);
    g_autoptr(json_t) result = NULL;
    int status = node_logs_run(path, duration_s, interval_s, fields_text, call->sysroot,
                               call->args[0] ? &job : NULL, style_message, &result, error);
    if (result && call->json)
        json_print(json_incref(result), stdout);
    else if (result)
        node_logs_print(result, call->args[0] ? stderr : stdout);
    return status;
}

static int record(const Invocation *call, const char *path, GError **error)
{
    double duration_s, interval_s;
    MetricSet fields;
    if (!parse_times(call, &duration_s, &interval_s, error) ||
        !log_format_parse_fields(fields_text, &fields, error))
        return ERROR_USAGE;
    if (allocation_spans_nodes() && !local && !call->gpus)
        return record_all_nodes(call, path, duration_s, interval_s, error);
    bool log_on_stdout = log_writer_is_stdout(path);
    if (log_on_stdout && call->json)
        return error_usage(error, "--json and '-o -' cannot share stdout; log to a file");
    g_autoptr(Gpus) gpus = gpus_open(call->sysroot);
    g_autoptr(GPtrArray) list = choose_gpus(call, gpus, error);
    bool stdout_taken = log_on_stdout || call->json;
    FILE *out = stdout_taken || call->args[0] ? stderr : stdout;
    g_autoptr(Recorder) recorder =
        list ? recorder_new(list, path, interval_s, fields, out, style_message, error) : NULL;
    if (!recorder)
        return ERROR_FAILED;

    status_view_print(gpus, list, out);
    monitor_print_plan(recorder, duration_s, call->args[0] != NULL, out);
    JobSpec job = command_job(call, stdout_taken, no_wait);
    int status = monitor_run(recorder, duration_s, call->args[0] ? &job : NULL, error);
    /* What was measured before the log failed still stands. */
    if (!*error || recorder->samples > 1)
        monitor_print_result(recorder, out);
    if (!*error && call->json)
        json_print(monitor_result_json(recorder), stdout);
    return status;
}

static int run_monitor(const Invocation *call, GError **error)
{
    char *path = output ?: LOG_DEFAULT_PATH;
    if (show_status)
        return STATUS_COMMAND.run(call, error);
    if (!analyze)
        return record(call, path, error);
    /* Flags end at the first word, which here is no command. */
    if (call->args[0] && call->args[1])
        return command_invoke("gpugauge", &ANALYZE_COMMAND, call->args, error);
    Invocation of_log = *call;
    char *own_log[] = {path, NULL};
    if (!call->args[0])
        of_log.args = own_log;
    return ANALYZE_COMMAND.run(&of_log, error);
}

const Command MONITOR_COMMAND = {
    .name = "monitor",
    .arguments = "[-a [LOG] | -- COMMAND [ARGUMENT...]]",
    .summary = "Sample the GPUs into a CSV log",
    .examples = "  gpugauge monitor -d 1h -i 5\n"
                "  gpugauge monitor -i 100ms -o train.csv -- python train.py\n"
                "  gpugauge monitor -i 1 --fields sm_active_pct,pcie_rx_mib_per_s\n"
                "  gpugauge monitor -d 0 -o gpus.csv",
    .traits = TAKES_COMMAND | USES_GPUS,
    .options = OPTIONS,
    .run = run_monitor,
};
