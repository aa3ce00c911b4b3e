#include "tabular/date_text.h"

/* 2026-01-25 20:30:15 */
static const double EVENING_S = 1769373015;

static Moment parsed(const char *text, DateOrder order)
{
    Moment moment;
    if (!date_parse(slice_of(text), order, &moment))
        g_error("'%s' was refused", text);
    return moment;
}

static void test_wall_times(void)
{
    static const char *const TEXTS[] = {
        "2026-01-25 20:30:15",  "2026/01/25 20:30:15.000",   "2026-01-25T20:30:15",
        "25.1.2026 20:30:15",   "25/01/26 20:30:15",         "1/25/2026 8:30:15 PM",
        "25-Jan-2026 20:30:15", "January 25, 2026 20:30:15", "Sun Jan 25 20:30:15 2026",
        "20260125 20:30:15",    "46047.8543402778",          "46047,85434",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++) {
        Moment moment = parsed(TEXTS[i], DATE_ORDER_UNKNOWN);
        g_assert_cmpfloat(moment.wall_s, ==, EVENING_S);
        g_assert_true(moment.has_date && !moment.ambiguous && !known(moment.unix_s));
    }
    g_assert_cmpfloat(parsed("12:05 am", DATE_ORDER_UNKNOWN).wall_s, ==, 300);
    g_assert_false(parsed("12:05", DATE_ORDER_UNKNOWN).has_date);
}

static void test_unix_times(void)
{
    static const char *const TEXTS[] = {
        "1769373015",
        "1769373015000",
        "1,769,373,015.000",
        "2026-01-25T20:30:15Z",
        "2026-01-25 21:30:15+01:00",
        "2026-01-25 15:00:15 -0530",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++)
        g_assert_cmpfloat(parsed(TEXTS[i], DATE_ORDER_UNKNOWN).unix_s, ==, EVENING_S);
    g_assert_cmpfloat(parsed("1.7694E+09", DATE_ORDER_UNKNOWN).resolution_s, ==, 1e5);
}

static void test_order_of_day_and_month(void)
{
    g_assert_true(parsed("01/02/2026", DATE_ORDER_UNKNOWN).ambiguous);
    g_assert_false(parsed("02/02/2026", DATE_ORDER_UNKNOWN).ambiguous);
    g_assert_cmpint(parsed("1/13/2026", DATE_ORDER_UNKNOWN).proves, ==, DATE_MONTH_FIRST);
    Label label = date_day_label(parsed("01/02/2026", DATE_MONTH_FIRST).wall_s);
    g_assert_cmpstr(label.text, ==, "2026-01-02");
}

static void test_refusals(void)
{
    static const char *const TEXTS[] = {
        "",
        "12",
        "2026-01",
        "2026-02-29",
        "13/13/2026",
        "10:26.9",
        "2026-01-05 24:00:00",
        "2026-01-05 08:0",
        "2026-01-05 08:00:00 CEST",
        "13:00 pm",
        "yesterday",
    };
    Moment moment;
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++)
        g_assert_false(date_parse(slice_of(TEXTS[i]), DATE_ORDER_UNKNOWN, &moment));
}

static void test_every_day_reads_back(void)
{
    for (int day = 0; day < 50000; day++) {
        double wall_s = day * SECONDS_PER_DAY + day;
        Label label = date_time_label(wall_s);
        g_assert_cmpfloat(parsed(label.text, DATE_ORDER_UNKNOWN).wall_s, ==, wall_s);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/date_text/wall-times", test_wall_times);
    g_test_add_func("/date_text/unix-times", test_unix_times);
    g_test_add_func("/date_text/order-of-day-and-month", test_order_of_day_and_month);
    g_test_add_func("/date_text/refusals", test_refusals);
    g_test_add_func("/date_text/every-day-reads-back", test_every_day_reads_back);
    return g_test_run();
}
