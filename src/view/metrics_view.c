#include "view/metrics_view.h"

#include "device/metric.h"

void metrics_view_print(TableFormat format, FILE *out)
{
    static const Column COLUMNS[] = {
        {"KEY", COLUMN_LEFT},   {"METRIC", COLUMN_LEFT}, {"UNIT", COLUMN_LEFT},
        {"READ", COLUMN_LEFT},  {"NVIDIA", COLUMN_LEFT}, {"AMD", COLUMN_LEFT},
        {"INTEL", COLUMN_LEFT},
    };
    g_autoptr(Table) table = table_new(COLUMNS, G_N_ELEMENTS(COLUMNS));
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        const MetricInfo *info = &METRICS[metric];
        const char *when = metric_in(METRICS_BASIC, metric) ? "always" : "on request";
        const char *const cells[] = {info->key,    info->title, info->unit, when,
                                     info->nvidia, info->amd,   info->intel};
        for (size_t i = 0; i < G_N_ELEMENTS(cells); i++)
            table_add(table, "%s", cells[i] && *cells[i] ? cells[i] : "-");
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
