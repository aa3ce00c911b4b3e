/* What the user asks of a study. */
#include "commands/study/study.h"

#include "control/settings.h"
#include "logs/log_query.h"

static bool parse_metrics(const StudyOptions *options, StudyRequest *request, GError **error)
{
    if (!(request->figures = user_metrics_new(options->metrics, error)))
        return false;
    const GPtrArray *own = request->figures->all;
    if (own->len > STUDY_METRIC_LIMIT)
        return error_usage(error, "--metric: there are more than the limit of %d",
                           STUDY_METRIC_LIMIT);
    request->metric_names[0] = "Dhop";
    request->metric_names[1] = "DhopEO";
    request->metric_count = own->len ?: 2;
    for (guint i = 0; i < own->len; i++)
        request->metric_names[i] = ((const UserMetric *)own->pdata[i])->name;

    while (options->work &&
           g_ascii_strcasecmp(options->work, request->metric_names[request->work_metric]) != 0)
        if (++request->work_metric == request->metric_count)
            return error_usage(error, "--work-metric: '%s' is not the name of a metric, such as %s",
                               options->work, request->metric_names[0]);
    if (options->work_unit && own->len == 0)
        return error_usage(error, "--work-unit goes with --metric; Grid's unit is the TFlop");
    request->work_unit = options->work_unit ?: own->len ? "unit" : "TFlop";
    return true;
}

bool study_request_parse(const StudyOptions *options, char **args, StudyRequest *request,
                         GError **error)
{
    *request = (StudyRequest){.args = args,
                              .names_zone = options->meter.timezone != NULL,
                              .price_per_kwh = NAN,
                              .max_slowdown_pct = NAN,
                              .keep_going = options->keep_going};
    guint count = g_strv_length(args);
    if (count != 2 && count != 4)
        return error_usage(error, "study takes JOB_DB JOB_TABLE POWER_DB POWER_TABLE, or two files "
                                  "without tables; see 'gpugauge study --help'");
    MeterLogOptions meter = options->meter;
    request->job_path = args[0];
    request->job_table = count == 4 ? args[1] : NULL;
    request->meter_path = args[count / 2];
    meter.table = count == 4 ? args[3] : NULL;

    LogOptions logs = {.columns = options->gpu_columns,
                       .interval = options->interval,
                       .date_order = meter.date_order,
                       .decimal = meter.decimal};
    LogQuery query;
    if (!log_query_parse(&logs, &query, error))
        return false;
    request->gpu_hints = query.hints;
    request->interval_s = query.interval_s;
    return meter_log_query_parse(&meter, &request->meter, error) &&
           parse_metrics(options, request, error) &&
           units_parse_count("--gpus-per-node", options->gpus_per_node, 1, &request->gpus_per_node,
                             error) &&
           units_parse_amount("--price", options->price, &request->price_per_kwh, error) &&
           settings_parse_slowdown(options->max_slowdown, &request->max_slowdown_pct, error);
}

void study_request_clear(StudyRequest *request)
{
    meter_log_query_clear(&request->meter);
    g_clear_pointer(&request->figures, user_metrics_free);
}
