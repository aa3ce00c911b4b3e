#include "cli/meter_flags.h"
#include "commands/study/study_page.h"
#include "commands/study/study_store.h"
#include "commands/study/study_view.h"
#include "render/html.h"
#include "render/style.h"

static StudyOptions options;
static char *store_path, *html_path;

static const GOptionEntry OPTIONS[] = {
    OPTIONS_METER(options.meter),
    OPTION_REPEATED("metric", 'm', &options.metrics, "NAME=REGEX",
                    "A rate per node in the jobs' logs (Grid's Dhop and DhopEO)"),
    OPTION_VALUE("work-metric", 0, &options.work, "NAME",
                 "The metric that measures work (the first)"),
    OPTION_VALUE("work-unit", 0, &options.work_unit, "UNIT", "What that metric counts per second"),
    OPTION_VALUE("interval", 'i', &options.interval, "TIME",
                 "The spacing of GPU logs without times (1s)"),
    OPTION_VALUE("gpus-per-node", 0, &options.gpus_per_node, "N",
                 "For GPU logs that do not tell GPUs apart"),
    OPTION_VALUE("gpu-columns", 0, &options.gpu_columns, "NAMES",
                 "The columns of GPU logs without a header"),
    OPTION_PRICE(&options.price),
    OPTION_FURTHER_SLOWDOWN(&options.max_slowdown),
    OPTION_FLAG("keep-going", 'k', &options.keep_going,
                "Print the other clock limits if one fails"),
    OPTION_STORE_IF_ASKED(&store_path),
    OPTION_HTML(&html_path),
    OPTION_END,
};

static int run_study(const Invocation *call, GError **error)
{
    g_auto(StudyRequest) request = {0};
    if (!study_request_parse(&options, call->args, &request, error))
        return ERROR_USAGE;
    if (!html_check_path(html_path,
                         (const char *[]){request.job_path, request.meter_path, store_path, NULL},
                         error))
        return ERROR_FAILED;
    g_autoptr(Study) study = study_read(&request, error);
    if (!study)
        return ERROR_FAILED;
    if (call->json)
        json_print(study_view_json(study), stdout);
    else
        study_view_print(study, stdout);
    fflush(stdout);
    study_view_explain(study);
    if (html_path && !study_page_save(study, html_path, error))
        return ERROR_FAILED;
    gint64 id;
    if (store_path && study_store(study, store_path, &id, error))
        style_message(SAVED_MESSAGE, id, store_path);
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
