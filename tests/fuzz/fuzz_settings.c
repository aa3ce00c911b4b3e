/* What users type: taskXDF.cfg, and each of its lines as a flag's value or a cell. */
#include "commands/govern/observation.h"
#include "commands/govern/xdf.h"
#include "commands/sweep/plan.h"
#include "fuzz.h"
#include "tabular/date_text.h"
#include "tabular/number_text.h"

enum { MOST_VALUES = 8 };

static void check_xdf(Slice text)
{
    GError *error = NULL;
    Xdf config;
    xdf_init(&config);
    if (!fuzz_outcome(xdf_parse(text.at, text.length, "taskXDF.cfg", &config, &error), &error)) {
        g_assert_true(!config.xs && !config.auto_suspend && !known(config.vpct_max));
        return;
    }
    g_assert_true(config.xs % 2 == 0 && config.xs < 2U << GOVERN_MAX_X);
    g_assert_false(config.vpct_max < 10 || config.vpct_max > 100 || config.report_int < 1);
    g_assert_null(strpbrk(config.app_path, "$`"));
}

static void check_quantities(const char *text)
{
    bool (*const parsers[])(const char *, const char *, double *, GError **) = {
        units_parse_duration, units_parse_amount, units_parse_bytes};
    GError *error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(parsers); i++) {
        double value = NAN;
        if (fuzz_outcome(parsers[i]("--flag", text, &value, &error), &error))
            g_assert_true(isfinite(value) && value >= 0);
    }
    Number number;
    double plain;
    char mark = '.';
    bool is_number = number_parse(slice_of(text), mark, &number);
    g_assert_true(!is_number || isfinite(number.value));
    if (number_parse_plain(slice_of(text), &mark, &plain))
        g_assert_true(is_number && fabs(number.value - plain) <= 1e-12 * plain);
}

static void check_date(const char *text)
{
    Moment moment, again;
    if (!date_parse(slice_of(text), DATE_ORDER_UNKNOWN, &moment) || !moment.has_date ||
        !known(moment.wall_s))
        return;
    Label label = date_time_label(moment.wall_s);
    g_assert_true(date_parse(slice_of(label.text), DATE_ORDER_UNKNOWN, &again));
    g_assert_cmpfloat(fabs(again.wall_s - moment.wall_s), <=, 1);
}

static void check_sweep(char *text)
{
    GError *error = NULL;
    KnobValue lock;
    if (fuzz_outcome(knob_parse_lock(KNOB_CLOCK, text, &lock, &error), &error))
        g_assert_false(lock.low > lock.high);
    Axis axis = {0};
    if (fuzz_outcome(axis_parse(&axis, KNOB_CLOCK, "--clocks", text, &error), &error))
        g_assert_cmpuint(axis.values->len, <=, PLAN_MOST_RUNS);
    axis_clear(&axis);
    char *command[] = {"job", "{n}", text, NULL};
    g_autoptr(GPtrArray) params = plan_parse_params((char *[]){text, NULL}, command, &error);
    if (fuzz_outcome(params, &error)) {
        g_auto(GStrv) words = plan_expand(command, params->pdata[0]);
        g_assert_cmpuint(g_strv_length(words), ==, g_strv_length(command));
    }
}

void fuzz_one(Slice input)
{
    check_xdf(input);
    g_auto(GStrv) lines = fuzz_lines(&input);
    for (size_t i = 0; i < MOST_VALUES && lines[i]; i++) {
        check_quantities(lines[i]);
        check_date(lines[i]);
        check_sweep(lines[i]);
    }
}
