/* The further columns of a summary, as tables. */
#include "commands/analyze/summary_view.h"

enum { MOST_GPU_COLUMNS = 8 };

Label field_view_title(Metric metric)
{
    Label title = units_label("%s", METRICS[metric].title);
    /* "vGPU" stays as it is. */
    if (!g_ascii_isupper(title.text[1]))
        title.text[0] = g_ascii_toupper(title.text[0]);
    return title;
}

bool field_view_is_amount(Metric metric)
{
    return METRICS[metric].kind == METRIC_QUANTITY && !metric_in(METRICS_XID, metric);
}

Label field_view_value(Metric metric, double value)
{
    const MetricInfo *info = &METRICS[metric];
    if (!known(value) || info->kind == METRIC_QUANTITY || info->kind == METRIC_TOTAL)
        return units_fixed(value, MIN(info->decimals, 1), info->unit);
    if (info->kind == METRIC_MODE)
        return units_label("%s", metric_compute_mode_name((ComputeMode)value));
    if (info->kind == METRIC_SWITCH)
        return units_label("%s", value != 0 ? "on" : "off");
    return units_label("%s", value != 0 ? "yes" : "no");
}

static Label average_label(const FieldTotals *totals, Metric metric)
{
    double mean = spread_mean(field_totals_spread(totals, metric));
    return units_fixed(field_view_is_amount(metric) ? mean : NAN, 1, METRICS[metric].unit);
}

static Label increase_label(const FieldTotals *totals, Metric metric)
{
    double increase = field_totals_increase(totals, metric);
    if (METRICS[metric].kind != METRIC_TOTAL || !known(increase))
        return units_label("-");
    return units_label("+%s", field_view_value(metric, increase).text);
}

void field_view_add_readings(Table *table, const Summary *summary)
{
    const FieldTotals *all = summary->all.fields;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        const Spread *spread = field_totals_spread(all, metric);
        if (spread->count == 0)
            continue;
        table_add_label(table, field_view_title(metric));
        table_add_label(table, average_label(all, metric));
        table_add_label(table, field_view_value(metric, spread->min));
        table_add_label(table, field_view_value(metric, spread->max));
        table_add_label(table, increase_label(all, metric));
    }
}

static Label gpu_label(const FieldTotals *totals, Metric metric)
{
    if (field_view_is_amount(metric))
        return average_label(totals, metric);
    if (METRICS[metric].kind == METRIC_TOTAL)
        return increase_label(totals, metric);
    return field_view_value(metric, spread_max(field_totals_spread(totals, metric)));
}

void field_view_write_gpus(const Summary *summary, TableFormat format, FILE *out)
{
    guint count = summary->gpus->len;
    if (count < 2 || count > MOST_GPU_COLUMNS)
        return;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    Column columns[1 + MOST_GPU_COLUMNS] = {{"GPU", COLUMN_LEFT}};
    for (guint i = 0; i < count; i++) {
        const LogGpuSummary *gpu = summary->gpus->pdata[i];
        g_ptr_array_add(names, summary_view_gpu(summary, gpu->gpu));
        columns[1 + i] = (Column){names->pdata[i], COLUMN_RIGHT};
    }
    g_autoptr(Table) table = table_new(columns, 1 + count);
    bool has_rows = false;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        const Spread *spread = field_totals_spread(summary->all.fields, metric);
        if (spread->min == spread->max)
            continue;
        has_rows = true;
        table_add_label(table, field_view_title(metric));
        for (guint i = 0; i < count; i++) {
            const LogGpuSummary *gpu = summary->gpus->pdata[i];
            table_add_label(table, gpu_label(gpu->totals.fields, metric));
        }
    }
    if (has_rows)
        summary_view_table(table, "Average, increase of a counter, or peak of a state", format,
                           out);
}

char *field_view_note(const Summary *summary)
{
    g_autoptr(GString) keys = g_string_new("");
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (metric_in(summary->fields, metric) &&
            field_totals_spread(summary->all.fields, metric)->count == 0)
            g_string_append_printf(keys, "%s%s", keys->len ? ", " : "", METRICS[metric].key);
    return keys->len ? g_strconcat("no row has a value for ", keys->str, NULL) : NULL;
}
