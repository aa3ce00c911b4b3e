/* Prints the metric table: what can be read, in which unit, and from where. */
#include "cli/shared_flags.h"
#include "device/metric.h"
#include "render/json.h"
#include "render/table.h"

static void metrics_view_print(TableFormat format, FILE *out)
{
    static const Heading HEADINGS[] = {
        {"KEY", "key", COLUMN_LEFT},       {"METRIC", "title", COLUMN_LEFT},
        {"UNIT", "unit", COLUMN_LEFT},     {"READ", "read", COLUMN_LEFT},
        {"NVIDIA", "nvidia", COLUMN_LEFT}, {"AMD", "amd", COLUMN_LEFT},
        {"INTEL", "intel", COLUMN_LEFT},
    };
    g_autoptr(Table) table = table_new(NULL, 0);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        const MetricInfo *info = &METRICS[metric];
        const char *when = metric_in(METRICS_BASIC, metric) ? "always" : "on request";
        const char *const cells[] = {info->key,    info->title, info->unit, when,
                                     info->nvidia, info->amd,   info->intel};
        for (size_t i = 0; i < G_N_ELEMENTS(cells); i++)
            table_put_text(table, HEADINGS[i], cells[i] && *cells[i] ? cells[i] : NULL);
        table_end_row(table);
    }
    table_write(table, format, out);
}

static json_t *metrics_view_json(void)
{
    json_t *metrics = json_array();
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        const MetricInfo *info = &METRICS[metric];
        json_t *sources = json_pack("{so so so}", "nvidia", json_text(info->nvidia), "amd",
                                    json_text(info->amd), "intel", json_text(info->intel));
        json_array_append_new(metrics,
                              json_pack("{ss ss so sb so}", "key", info->key, "title", info->title,
                                        "unit", json_text(info->unit), "on_request",
                                        !metric_in(METRICS_BASIC, metric), "sources", sources));
    }
    return json_pack("{so}", "metrics", metrics);
}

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
