#include "logs/meter_log.h"
#include "near.h"

#include <unistd.h>

static const double T0 = 1761436800; /* 2025-10-26 00:00:00 UTC */

static MeterLog *log_of(const char *rows, MeterLogOptions options)
{
    g_autofree char *path = NULL, *text = g_strconcat("time,power\n", rows, NULL);
    close(g_file_open_tmp(NULL, &path, NULL));
    g_assert_true(g_file_set_contents(path, text, -1, NULL));
    options.columns = "power";
    g_auto(MeterLogQuery) query = {0};
    g_autoptr(GError) error = NULL;
    g_assert_true(meter_log_query_parse(&options, &query, NULL));
    MeterLog *log = meter_log_open(path, &query, (Span){T0, T0 + 3600}, &error);
    unlink(path);
    g_assert_no_error(error);
    return log;
}

static MeterWindow window_of(const MeterLog *log, double from_s, double to_s)
{
    MeterWindow window;
    g_assert_true(meter_log_window(log, (Span){T0 + from_s, T0 + to_s}, &window, NULL));
    return window;
}

static void assert_refused(const MeterLog *log, double from_s, double to_s, const char *cause)
{
    MeterWindow window;
    g_autoptr(GError) error = NULL;
    g_assert_false(meter_log_window(log, (Span){T0 + from_s, T0 + to_s}, &window, &error));
    g_assert_nonnull(strstr(error->message, cause));
}

static void test_uneven_steps(void)
{
    g_autoptr(MeterLog) log = log_of("1761436810,200\n1761436800,100\n1761436810,200\n"
                                     "1761436820,n/a\n1761436825,-1\n1761436830,400\n"
                                     "1761436835,0\n1761436840,200\n",
                                     (MeterLogOptions){0});
    MeterWindow window = window_of(log, 5, 35);
    assert_near(window.energy_j, 175 * 5 + 300 * 20 + 350 * 5, 1e-9);
    assert_near(window.mean_w, window.energy_j / 30, 1e-9);
    assert_near(window.median_w, 300, 0);
    assert_near(window.longest_step_s, 20, 0);
    g_assert_cmpuint(window_of(log, 0, 40).samples, ==, 4);
    assert_near(window_of(log, 0, 30).median_w, 200, 0);
    assert_refused(log, 12, 28, "no sample");
    assert_refused(log, -1, 30, "only part");
    assert_refused(log, 0, 41, "only part");
    assert_refused(log, 10, 10, "instant");
}

static void test_hole(void)
{
    const char *rows = "1761436800,1\n1761436810,1\n1761436820,1\n1761436920,1\n1761436930,1\n";
    g_autoptr(MeterLog) log = log_of(rows, (MeterLogOptions){0});
    assert_near(window_of(log, 0, 20).energy_j, 20, 1e-9);
    assert_near(window_of(log, 120, 130).energy_j, 10, 1e-9);
    assert_refused(log, 0, 21, "hole");
    assert_refused(log, 20, 120, "hole");
    g_autoptr(MeterLog) patient = log_of(rows, (MeterLogOptions){.gap = "100"});
    assert_near(window_of(patient, 0, 130).energy_j, 130, 1e-9);
}

static void test_the_hour_that_comes_twice(void)
{
    static const char *const ORDERS[] = {
        "2025-10-26 01:30,1\n2025-10-26 02:00,2\n2025-10-26 02:30,3\n"
        "2025-10-26 02:00,4\n2025-10-26 02:30,5\n2025-10-26 03:00,6\n",
        "2025-10-26 03:00,6\n2025-10-26 02:30,5\n2025-10-26 02:00,4\n"
        "2025-10-26 02:30,3\n2025-10-26 02:00,2\n2025-10-26 01:30,1\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ORDERS); i++) {
        g_autoptr(MeterLog) log = log_of(ORDERS[i], (MeterLogOptions){0});
        g_assert_true(log->assumes_zone);
        assert_near(window_of(log, 0, 7200).mean_w, 4, 1e-9);
        assert_near(window_of(log, 3600, 5400).mean_w, 4.5, 1e-9);
    }
}

int main(int argc, char **argv)
{
    g_setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/meter-log/uneven-steps", test_uneven_steps);
    g_test_add_func("/meter-log/hole", test_hole);
    g_test_add_func("/meter-log/hour-twice", test_the_hour_that_comes_twice);
    return g_test_run();
}
