#include "../../bench/tune_curve.h"
#include "near.h"

static const TunerRun NO_WARM_UP = {NAN, NAN};

/* Every sixth setting from the top, which keeps many trials quick. */
static Curve thinned(Curve curve)
{
    Curve thin = {.knob = curve.knob};
    for (size_t i = (curve.count - 1) % 6; i < curve.count; i += 6) {
        thin.setting[thin.count] = curve.setting[i];
        thin.run[thin.count++] = curve.run[i];
    }
    return thin;
}

static TunerResult tune_exactly(const Curve *curve, SearchGoal goal)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    unsigned runs;
    return curve_tune(curve, &goal, 0, random, &runs);
}

static void test_finds_the_best_clock(void)
{
    Curve curve = curve_simulated(0.6, 1020, 300);
    TunerResult result = tune_exactly(&curve, curve_goal(&curve, 5));
    g_assert_cmpfloat(result.setting, ==, 1260);
    assert_near(result.energy_saved_pct.mean, curve_saved_pct(&curve, 1260), 1e-9);
    assert_near(result.slowdown_pct.mean, 100 * 0.4 * 150 / 1260, 1e-9);
    g_assert_cmpfloat(tune_exactly(&curve, curve_goal(&curve, 10)).setting, ==, 1140);
    result = tune_exactly(&curve, curve_goal(&curve, NAN));
    g_assert_cmpfloat(curve_regret_pct(&curve, NAN, result.setting), <, 0.5);
    g_assert_cmpint(tune_exactly(&curve, curve_goal(&curve, 0)).verdict, ==, TUNER_NO_DIFFERENCE);
}

static void test_edp(void)
{
    Curve curve = curve_simulated(0.2, 1020, 300);
    SearchGoal goal = curve_goal(&curve, NAN);
    g_assert_cmpfloat(tune_exactly(&curve, goal).energy_saved_pct.mean, >, 13);
    goal.objective = SEARCH_EDP;
    g_assert_cmpint(tune_exactly(&curve, goal).reason, ==, TUNER_NOTHING_PROMISING);
    curve = curve_simulated(0.7, 1020, 300);
    assert_near(tune_exactly(&curve, goal).setting, 1020, 30);
}

/* A job that draws 300 W under a cap of 400 W, so that the upper caps do nothing. */
static void test_power_cap(void)
{
    Curve clocks = curve_simulated(0.6, 1020, 300), caps = {.knob = SEARCH_POWER_CAP};
    for (size_t cap_w = 130, i = 0; cap_w <= 400; cap_w += 5) {
        while (i + 1 < clocks.count &&
               clocks.run[i + 1].energy_j / clocks.run[i + 1].time_s <= cap_w)
            i++;
        caps.setting[caps.count] = cap_w;
        caps.run[caps.count++] = clocks.run[i];
    }
    TunerResult result = tune_exactly(&caps, curve_goal(&caps, 5));
    g_assert_cmpfloat(curve_regret_pct(&caps, 5, result.setting), <, 1.5);
    g_assert_cmpfloat(curve_slowdown_pct(&caps, result.setting), <=, 5);
}

static void test_stays_between_the_floor_and_the_baseline(void)
{
    Curve curve = curve_simulated(0, 1020, 300);
    SearchGoal goal = curve_goal(&curve, 10);
    goal.baseline = 1305;
    g_autoptr(Tuner) tuner = tuner_new(&goal, TUNER_DEFAULT_RUNS, NO_WARM_UP);
    for (TunerStep step; tuner_next(tuner, &step);) {
        double clock = step.setting == SEARCH_BASELINE ? 1305 : step.setting;
        g_assert_cmpfloat(step.setting, <, 1305);
        g_assert_cmpfloat(clock, >, 900);
        tuner_record(tuner, curve_at(&curve, clock));
    }
    g_assert_cmpfloat(tuner_result(tuner).setting, ==, 1200);
}

typedef struct {
    double saves, paired, covered;
} Tally;

static Tally tally(Curve curve, int trials)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    SearchGoal goal = curve_goal(&curve, 5);
    Tally sums = {0};
    for (unsigned runs; trials-- > 0;) {
        TunerResult result = curve_tune(&curve, &goal, 1, random, &runs);
        sums.saves += result.verdict == TUNER_SAVES;
        sums.paired += result.pairs > 0;
        sums.covered += covers(result.energy_saved_pct, curve_saved_pct(&curve, result.candidate));
    }
    return sums;
}

static void test_flat_energy(void)
{
    g_assert_cmpfloat(tally(thinned(curve_saving(0)), 400).saves, <=, 0.05 * 400);
}

static void test_a_saving_of_9_percent(void)
{
    Tally sums = tally(thinned(curve_saving(9)), 1000);
    g_assert_cmpfloat(sums.saves, >=, 950);
    assert_near(sums.covered / sums.paired, 0.95, 0.02);
}

static void check_step(TunerStep step, unsigned confirmed)
{
    g_assert_cmpuint(step.pairs, >=, TUNER_LEAST_PAIRS);
    g_assert_cmpuint(step.pair, ==, confirmed / 2 + 1);
    g_assert_cmpint(step.setting != SEARCH_BASELINE, ==, "WBBW"[confirmed % 4] == 'W');
}

static void test_budget_and_order(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    Curve curve = thinned(curve_simulated(0.6, 1020, 300));
    SearchGoal goal = curve_goal(&curve, 10);
    for (unsigned trial = 0; trial < 200; trial++) {
        unsigned most = trial < 198 ? TUNER_LEAST_RUNS + trial % 11 : 500;
        unsigned runs = 1, searched = 0, confirmed = 0;
        g_autoptr(Tuner) tuner = tuner_new(&goal, most, NO_WARM_UP);
        for (TunerStep step; tuner_next(tuner, &step); runs++) {
            searched += step.role == TUNER_SEARCH;
            if (step.role == TUNER_CONFIRM)
                check_step(step, confirmed++);
            if (trial % 2 && step.setting != SEARCH_BASELINE && g_rand_double(random) < 0.2) {
                tuner_fail(tuner);
                confirmed = 0;
            } else {
                tuner_record(tuner, curve_measure(&curve, step.setting, 2, random));
            }
        }
        g_assert_cmpuint(runs, <=, most);
        g_assert_cmpuint(searched, <=, TUNER_MOST_SEARCH_RUNS);
        g_assert_cmpuint(2 * tuner_result(tuner).pairs, ==, confirmed);
    }
}

static TunerResult tune_failing_below(double least, double baseline_s)
{
    Curve curve = curve_simulated(0.6, 1020, 300);
    SearchGoal goal = curve_goal(&curve, NAN);
    g_autoptr(Tuner) tuner = tuner_new(&goal, TUNER_DEFAULT_RUNS, NO_WARM_UP);
    g_assert_cmpint(tuner_result(tuner).reason, ==, TUNER_UNFINISHED);
    for (TunerStep step; tuner_next(tuner, &step);) {
        if (step.setting == SEARCH_BASELINE)
            tuner_record(tuner, (TunerRun){baseline_s, 300});
        else if (step.setting < least)
            tuner_fail(tuner);
        else
            tuner_record(tuner, curve_at(&curve, step.setting));
    }
    return tuner_result(tuner);
}

static void test_failures(void)
{
    TunerResult result = tune_failing_below(1150, 1);
    g_assert_cmpfloat(result.setting, >=, 1150);
    g_assert_cmpfloat(result.energy_saved_pct.mean, >, 10);
    g_assert_cmpint(tune_failing_below(INFINITY, 1).reason, ==, TUNER_FAILED);
    g_assert_cmpint(tune_failing_below(0, NAN).reason, ==, TUNER_FAILED);
}

static void test_tiny_lists(void)
{
    Curve curve = {SEARCH_CLOCK, 2, {700, 1400}, {{1.02, 250}, {1, 300}}};
    g_assert_cmpfloat(tune_exactly(&curve, curve_goal(&curve, 5)).setting, ==, 700);
    g_assert_cmpint(tune_exactly(&curve, curve_goal(&curve, 1)).verdict, ==, TUNER_NO_DIFFERENCE);
    for (curve.count = 0; curve.count < 2; curve.count++) {
        SearchGoal goal = curve_goal(&curve, 5);
        g_autoptr(Tuner) tuner = tuner_new(&goal, TUNER_LEAST_RUNS, NO_WARM_UP);
        TunerStep step;
        g_assert_false(tuner_next(tuner, &step));
        g_assert_cmpint(tuner_result(tuner).reason, ==, TUNER_NOTHING_PROMISING);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/tuner/best-clock", test_finds_the_best_clock);
    g_test_add_func("/tuner/edp", test_edp);
    g_test_add_func("/tuner/power-cap", test_power_cap);
    g_test_add_func("/tuner/range", test_stays_between_the_floor_and_the_baseline);
    g_test_add_func("/tuner/flat", test_flat_energy);
    g_test_add_func("/tuner/nine-percent", test_a_saving_of_9_percent);
    g_test_add_func("/tuner/budget", test_budget_and_order);
    g_test_add_func("/tuner/failures", test_failures);
    g_test_add_func("/tuner/tiny-lists", test_tiny_lists);
    return g_test_run();
}
