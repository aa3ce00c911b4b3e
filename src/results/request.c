/* From the command line to a request. */
#include "control/settings.h"
#include "results/report.h"
#include "store/read.h"

bool report_request_parse(const ReportOptions *options, char **args, ReportRequest *request,
                          GError **error)
{
    *request = (ReportRequest){TABLE_TEXT,    options->json,       !args[0],
                               STORE_LAST,    options->runs,       NAN,
                               options->html, options->meter_path, options->meter};
    if (!args[0] &&
        (options->runs || options->max_slowdown || options->html || options->meter_path))
        return error_usage(error, "%s needs an experiment, as in 'gpugauge report last'",
                           options->runs         ? "--runs"
                           : options->html       ? "--html"
                           : options->meter_path ? "--meter"
                                                 : "--max-slowdown");
    if (args[0] && args[1])
        return error_usage(error, "report prints one experiment at a time, not also '%s'", args[1]);
    if (args[0] && !g_str_equal(args[0], "last") &&
        !g_ascii_string_to_signed(args[0], 10, 1, G_MAXINT64, &request->id, NULL))
        return error_usage(error,
                           "'%s' is not an experiment's number or 'last'; a file is named "
                           "with --store",
                           args[0]);
    return table_choose_format(options->csv, options->markdown, options->json, &request->format,
                               error) &&
           settings_parse_slowdown(options->max_slowdown, &request->max_slowdown_pct, error);
}
