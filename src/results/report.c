#include "results/report.h"

#include "render/html.h"
#include "results/facility.h"
#include "results/report_json.h"
#include "results/report_page.h"
#include "results/report_tables.h"

static bool print_list(Store *store, const ReportRequest *request, FILE *out, GError **error)
{
    g_autoptr(GPtrArray) experiments = store_list(store, error);
    if (!experiments)
        return false;
    if (request->json) {
        json_print(report_json_list(experiments), out);
    } else if (experiments->len == 0 && request->format != TABLE_CSV) {
        fputs("The store has no experiments. Campaigns are in 'gpugauge collect report'.\n", out);
    } else {
        g_autoptr(Table) table = report_table_experiments(experiments);
        table_write(table, request->format, out);
    }
    return true;
}

bool report_print(Store *store, const ReportRequest *request, FILE *out, GError **error)
{
    if (request->list)
        return print_list(store, request, out, error);
    g_autoptr(StoredExperiment) experiment = store_load(store, request->id, error);
    if (!experiment || (request->meter_path &&
                        !facility_apply(experiment, request->meter_path, &request->meter, error)))
        return false;
    g_autoptr(Findings) findings = findings_new(experiment, request->max_slowdown_pct);
    if (request->json) {
        json_print(report_json_experiment(findings, request->runs), out);
    } else if (request->runs || request->format == TABLE_CSV) {
        g_autoptr(Table) table =
            request->runs ? report_table_runs(experiment) : report_table_points(findings, NULL);
        table_write(table, request->format, out);
    } else {
        report_page_print(findings, request->max_slowdown_pct, request->format, out);
    }
    return !request->html || report_page_save(findings, request->max_slowdown_pct, request->runs,
                                              request->html, error);
}

bool report_check_html(const char *path, const char *store_path, GError **error)
{
    g_autofree char *journal = g_strconcat(store_path, "-journal", NULL);
    return html_check_path(path, (const char *[]){store_path, journal, NULL}, error);
}

bool report_save_html(Store *store, gint64 id, const char *path, GError **error)
{
    if (!path)
        return true;
    g_autoptr(StoredExperiment) experiment = store_load(store, id, error);
    g_autoptr(Findings) findings = experiment ? findings_new(experiment, NAN) : NULL;
    return findings && report_page_save(findings, NAN, false, path, error);
}

bool report_experiment(Store *store, gint64 id, bool json, FILE *out, GError **error)
{
    ReportRequest request = {.format = TABLE_TEXT, .json = json, .id = id, .max_slowdown_pct = NAN};
    return report_print(store, &request, out, error);
}
