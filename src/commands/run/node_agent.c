#include "cli/command.h"
#include "commands/monitor/node_logs.h"
#include "experiment/node_runs.h"
#include "logs/log_format.h"
#include "render/style.h"

static char *log_path, *duration_text, *interval_text, *fields_text;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("log", 0, &log_path, "FILE", "Log, rather than measure"),
    OPTION_VALUE("duration", 0, &duration_text, "TIME", "As for monitor"),
    OPTION_VALUE("interval", 0, &interval_text, "TIME", "As for monitor"),
    OPTION_VALUE("fields", 0, &fields_text, "LIST", "As for monitor"),
    OPTION_END,
};

static int run_agent(const Invocation *call, GError **error)
{
    double duration_s = 0, interval_s = 10;
    MetricSet fields;
    if (!log_format_parse_fields(fields_text, &fields, error) ||
        !units_parse_duration("--duration", duration_text, &duration_s, error) ||
        !units_parse_duration("--interval", interval_text, &interval_s, error))
        return ERROR_USAGE;
    g_autoptr(Gpus) gpus = gpus_open(call->sysroot);
    if (log_path)
        return !node_logs_serve(gpus, log_path, duration_s, interval_s, fields, style_message,
                                error);
    g_autoptr(SensorSet) sensors = sensor_set_new(gpus, NULL, call->meters, NULL, error);
    return !node_runs_serve(gpus, sensors, style_message, error);
}

/* It has no summary, and so is not listed: run and monitor start it through srun. */
const Command NODE_AGENT_COMMAND = {
    .name = "node-agent",
    .examples = "",
    .traits = USES_METERS,
    .options = OPTIONS,
    .run = run_agent,
};
