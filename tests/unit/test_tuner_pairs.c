#include "../../bench/tune_curve.h"
#include "near.h"

static const TunerStandard USUAL = {SEARCH_ENERGY, 5, 0};

/* The baseline takes 10 s and 3000 J. Every run is longer than the last by the same ratio. */
static TunerPairs make_pairs(unsigned count, TunerRun candidate, double drift_pct, double noise_pct,
                             GRand *random)
{
    TunerPairs pairs = {.count = 2 * count};
    for (unsigned i = 0; i < pairs.count; i++) {
        TunerRun run = tuner_pairs_is_candidate(i) ? candidate : (TunerRun){10, 3000};
        double stretch = pow(1 + drift_pct / 100, i) * (random ? scatter(random, noise_pct) : 1);
        pairs.runs[i] = (TunerRun){run.time_s * stretch, run.energy_j * stretch};
    }
    return pairs;
}

static TunerResult judge_exact(TunerRun candidate, SearchObjective objective, double limit_pct)
{
    TunerPairs pairs = make_pairs(3, candidate, 0, 0, NULL);
    return tuner_pairs_judge(&pairs, 1200, (TunerStandard){objective, limit_pct, 0});
}

static void test_figures(void)
{
    TunerResult result = judge_exact((TunerRun){10.4, 2700}, SEARCH_ENERGY, 5);
    g_assert_cmpstr(tuner_verdict_name(result.verdict), ==, "saves");
    g_assert_cmpfloat(result.setting, ==, 1200);
    assert_near(result.energy_saved_pct.mean, 10, 1e-9);
    assert_near(result.slowdown_pct.high, 4, 1e-9);
    assert_near(result.edp_saved_pct.low, 6.4, 1e-9);
    assert_near(result.break_even_w, 300 / 0.4, 1e-6);

    double extra_w = judge_exact((TunerRun){10.4, 2700}, SEARCH_EDP, 5).break_even_w;
    assert_near((2700 + extra_w * 10.4) * 10.4, (3000 + extra_w * 10) * 10, 1e-6);
    g_assert_true(isinf(judge_exact((TunerRun){9.9, 2700}, SEARCH_ENERGY, 5).break_even_w));
}

static void test_reasons(void)
{
    TunerResult over = judge_exact((TunerRun){10.51, 2700}, SEARCH_ENERGY, 5);
    g_assert_cmpstr(tuner_reason_name(over.reason), ==, "over-limit");
    g_assert_false(known(over.setting));
    g_assert_cmpfloat(over.candidate, ==, 1200);
    g_assert_cmpint(judge_exact((TunerRun){10.5, 2700}, SEARCH_ENERGY, 5).verdict, ==, TUNER_SAVES);
    g_assert_cmpint(judge_exact((TunerRun){13, 2700}, SEARCH_ENERGY, NAN).verdict, ==, TUNER_SAVES);
    g_assert_cmpint(judge_exact((TunerRun){13, 2700}, SEARCH_EDP, NAN).reason, ==,
                    TUNER_NOT_SIGNIFICANT);
    g_assert_cmpint(judge_exact((TunerRun){10, 3000}, SEARCH_ENERGY, 5).reason, ==,
                    TUNER_NOT_SIGNIFICANT);
}

static void test_a_wide_interval_does_not_excuse_a_large_overrun(void)
{
    TunerPairs pairs = make_pairs(3, (TunerRun){10.8, 2000}, 0, 0, NULL);
    pairs.runs[3].time_s *= 1.05;
    pairs.runs[4].time_s /= 1.05;
    TunerResult result = tuner_pairs_judge(&pairs, 1200, USUAL);
    g_assert_cmpfloat(result.slowdown_pct.low, <, 5);
    g_assert_cmpint(result.reason, ==, TUNER_OVER_LIMIT);
}

static void test_intervals_cover_the_truth_under_drift(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (unsigned count = 3; count <= 6; count++) {
        int covered = 0;
        for (int trial = 0; trial < 4000; trial++) {
            TunerPairs pairs = make_pairs(count, (TunerRun){10.4, 2700}, 2, 1, random);
            covered += covers(tuner_pairs_judge(&pairs, 1, USUAL).energy_saved_pct, 10);
        }
        assert_near(covered / 4000.0, 0.95, 0.012);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pairs/figures", test_figures);
    g_test_add_func("/pairs/reasons", test_reasons);
    g_test_add_func("/pairs/overrun", test_a_wide_interval_does_not_excuse_a_large_overrun);
    g_test_add_func("/pairs/coverage", test_intervals_cover_the_truth_under_drift);
    return g_test_run();
}
