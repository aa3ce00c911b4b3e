#include "commands/metrics/metrics_view.h"

#include "device/metric.h"

void metrics_view_print(TableFormat format, FILE *out)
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

json_t *metrics_view_json(void)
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
