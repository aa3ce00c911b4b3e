#include "results/tune_result.h"

static void assert_last_detail(const TuneRecord *tune, const char *expected)
{
    g_autoptr(GPtrArray) details = tune_result_details(tune);
    g_assert_cmpstr(details->len ? details->pdata[details->len - 1] : NULL, ==, expected);
}

static void test_cost_of_trials_without_a_result(void)
{
    TuneRecord tune = tune_record_unknown();
    tune.max_slowdown_pct = 5;
    assert_last_detail(&tune, NULL);
    tune.job_slowdown_pct = (Estimate){-0.01, NAN, NAN};
    assert_last_detail(&tune, "This run, trials included, took 0.0% more time.");
    tune.job_slowdown_pct = (Estimate){1.5, 1, 2};
    tune.job_saved_j = (Estimate){-300, -700, 100};
    tune.job_saved_pct = (Estimate){-0.3, -0.7, 0.1};
    assert_last_detail(&tune, "This run, trials included, used 300.0 J (-100.0 J to 700.0 J) more, "
                              "or 0.3% (-0.1 to 0.7), and took 1.5% (1.0 to 2.0) more time.");
}

static void test_busy_time_over_the_limit(void)
{
    TuneRecord tune = tune_record_unknown();
    tune.max_slowdown_pct = 5;
    tune.limits_busy_time = true;
    tune.job_slowdown_pct = (Estimate){-0.2, -0.3, -0.1};
    tune.job_busy_pct = (Estimate){6, 5, 7};
    tune.cost.job_saved = (Estimate){-1.5, -2, -1};
    assert_last_detail(&tune, "This run, trials included, took 0.2% (0.1 to 0.3) less time and "
                              "6.0% (5.0 to 7.0) more of the GPU's busy time, which is over the "
                              "limit. In money it cost 1.50 (1.00 to 2.00) more.");
}

static void test_narrow_interval_keeps_its_width(void)
{
    g_assert_cmpstr(tune_percent_label((Estimate){0.025, 0.014, 0.036}).text, ==,
                    "0.03% (0.01 to 0.04)");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/tune-result/no-result", test_cost_of_trials_without_a_result);
    g_test_add_func("/tune-result/busy-time", test_busy_time_over_the_limit);
    g_test_add_func("/tune-result/narrow", test_narrow_interval_keeps_its_width);
    return g_test_run();
}
