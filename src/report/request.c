/* From the command line to a request. */
#include "base/units.h"
#include "report/report.h"
#include "store/read.h"

static bool parse_format(const ReportOptions *options, ReportFormat *format, GError **error)
{
    const struct {
        const char *name;
        bool flag;
    } formats[] = {
        [REPORT_TEXT] = {"text", false},
        [REPORT_CSV] = {"csv", options->csv},
        [REPORT_JSON] = {"json", options->json},
        [REPORT_MARKDOWN] = {"markdown", options->markdown},
    };
    bool understood = !options->format;
    int asked = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        bool named = g_strcmp0(options->format, formats[i].name) == 0;
        understood |= named;
        if (named || formats[i].flag) {
            *format = (ReportFormat)i;
            asked++;
        }
    }
    if (!understood)
        return error_usage(error, "--format: '%s' is not text, csv, json or markdown",
                           options->format);
    return asked <= 1 || error_usage(error, "report prints one format at a time; choose one");
}

bool report_request_parse(const ReportOptions *options, char **args, ReportRequest *request,
                          GError **error)
{
    *request =
        (ReportRequest){REPORT_TEXT, !args[0], STORE_LAST, options->runs, NAN, options->html};
    if (!args[0] && (options->runs || options->max_slowdown || options->html))
        return error_usage(error, "%s needs an experiment, as in 'gpugauge report last'",
                           options->runs   ? "--runs"
                           : options->html ? "--html"
                                           : "--max-slowdown");
    if (args[0] && args[1])
        return error_usage(error, "report prints one experiment at a time, not also '%s'", args[1]);
    if (args[0] && !g_str_equal(args[0], "last") &&
        !g_ascii_string_to_signed(args[0], 10, 1, G_MAXINT64, &request->id, NULL))
        return error_usage(error,
                           "'%s' is not an experiment's number or 'last'; a file is named "
                           "with --store",
                           args[0]);
    const char *limit = g_strcmp0(options->max_slowdown, "none") ? options->max_slowdown : NULL;
    return parse_format(options, &request->format, error) &&
           units_parse_amount("--max-slowdown", limit, &request->max_slowdown_pct, error);
}
