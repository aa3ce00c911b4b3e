#include "cli/command.h"
#include "render/style.h"
#include "study/study_store.h"
#include "study/study_view.h"

static StudyOptions options;
static char *store_path;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("meter-columns", 0, &options.meter.columns, "NAMES",
                 "The meters to add up (" METER_LOG_DEFAULT_COLUMNS ")"),
    OPTION_VALUE("meter-unit", 0, &options.meter.unit, "UNIT",
                 "mW, W, kW or MW (as the log says, else W)"),
    OPTION_VALUE("meter-time", 0, &options.meter.time_column, "NAME",
                 "The meter log's column of times (timestamp)"),
    OPTION_VALUE("meter-gap", 0, &options.meter.gap, "DURATION",
                 "The longest silence of the meters that is no hole"),
    OPTION_VALUE("timezone", 0, &options.meter.timezone, "ZONE",
                 "The zone of times that name none (this machine's)"),
    OPTION_VALUE("date-order", 0, &options.meter.date_order, "dmy|mdy", "How to read 01/02/2026"),
    OPTION_VALUE("decimal", 0, &options.meter.decimal, "point|comma",
                 "How to read 1,234 and 1.234"),
    OPTION_REPEATED("metric", 'm', &options.metrics, "NAME=REGEX",
                    "A rate per node in the jobs' logs (Grid's Dhop and DhopEO)"),
    OPTION_VALUE("work", 0, &options.work, "NAME", "The metric that measures work (the first)"),
    OPTION_VALUE("work-unit", 0, &options.work_unit, "UNIT", "What that metric counts per second"),
    OPTION_VALUE("interval", 'i', &options.interval, "DURATION",
                 "The spacing of GPU logs without times (1s)"),
    OPTION_VALUE("gpus-per-node", 0, &options.gpus_per_node, "N",
                 "For GPU logs that do not tell GPUs apart"),
    OPTION_VALUE("gpu-columns", 0, &options.gpu_columns, "NAMES",
                 "The columns of GPU logs without a header"),
    OPTION_VALUE("price", 0, &options.price, "PER_KWH", "Price of a kWh, in any currency"),
    OPTION_VALUE("max-slowdown", 0, &options.max_slowdown, "PCT",
                 "Also give the best clock within this slowdown"),
    OPTION_FLAG("keep-going", 'k', &options.keep_going,
                "Print the other clock limits if one fails"),
    OPTION_VALUE("store", 0, &store_path, "FILE", "Also save the study in this store"),
    OPTION_END,
};

static int run_study(const Invocation *call, GError **error)
{
    g_auto(StudyRequest) request = {0};
    if (!study_request_parse(&options, call->args, &request, error))
        return ERROR_USAGE;
    g_autoptr(Study) study = study_read(&request, error);
    if (!study)
        return ERROR_FAILED;
    if (call->json)
        json_print(study_view_json(study), stdout);
    else
        study_view_print(study, stdout);
    fflush(stdout);
    study_view_explain(study);
    gint64 id;
    if (store_path && study_store(study, store_path, &id, error))
        style_message("saved as experiment %" G_GINT64_FORMAT " in %s", id, store_path);
    return study->failures->len > 0 ? ERROR_FAILED : 0;
}

const Command STUDY_COMMAND = {
    .name = "study",
    .arguments = "JOB_DB JOB_TABLE POWER_DB POWER_TABLE",
    .summary = "Find the best clock from a study's jobs, rack meters and logs",
    .examples = "  gpugauge study jobs.db jobs rack-power.db power > table.dat\n"
                "  gpugauge study jobs.db jobs rack-power.db power --price 0.28 --store lab.db\n"
                "  gpugauge study jobs.csv pdu.csv --meter-columns A1,A2 --meter-unit kW \\\n"
                "      --timezone Europe/Zurich --metric 'images=([0-9.]+) images/s'",
    .traits = TAKES_FILES,
    .options = OPTIONS,
    .run = run_study,
};
