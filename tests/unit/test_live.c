#include "../../bench/tune_job.h"
#include "near.h"

static Curve usual_curve;

static LongJob usual_job(double step_s)
{
    return long_job_usual(&usual_curve, 5, step_s);
}

static LongJobOutcome tune(LongJob job)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    return long_job_tune(&job, random);
}

static void check_share(LongJob job, double least_pct)
{
    enum { TRIALS = 3 };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    double share_pct = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        LongJobOutcome outcome = long_job_tune(&job, random);
        share_pct += outcome_share_pct(&outcome) / TRIALS;
        g_assert_cmpint(outcome.result.tuned.verdict, ==, TUNER_SAVES);
        g_assert_cmpfloat(outcome_slowdown_pct(&outcome), <=, job.limit_pct);
        g_assert_cmpfloat(outcome.lowest, >, 800);
        assert_near(outcome.result.job_saved_pct.mean, outcome_saved_pct(&outcome), 1.5);
        Estimate slowdown = outcome.result.job_slowdown_pct;
        assert_near(slowdown.mean, outcome_slowdown_pct(&outcome),
                    fmax(1, slowdown.high - slowdown.mean));
        double saved_j = outcome.result.job_saved_j.mean;
        assert_near(100 * saved_j / (outcome.tuned.energy_j + saved_j),
                    outcome.result.job_saved_pct.mean, 0.05);
    }
    g_assert_cmpfloat(share_pct, >=, least_pct);
}

static void test_step_times(void)
{
    check_share(usual_job(0.02), 80);
    check_share(usual_job(0.03), 85);
    check_share(usual_job(0.1), 85);
    check_share(usual_job(1), 85);
    LongJob minutes = usual_job(150);
    minutes.steps = 300;
    minutes.slow_steps = 3;
    minutes.poll_s = 0.1;
    minutes.noise_pct = 0.2;
    check_share(minutes, 85);
}

static void test_ways_of_counting(void)
{
    LongJob job = usual_job(0.1);
    job.epoch = 25;
    check_share(job, 85);
    job = usual_job(0.1);
    job.recall_every = 20;
    check_share(job, 85);
    job = usual_job(0.01);
    job.steps = 20000;
    job.report_every = 10;
    check_share(job, 85);
    job.report_every = 0;
    job.flush_every = 30;
    check_share(job, 85);
}

static void test_unsteady_jobs(void)
{
    LongJob late = usual_job(0.1), drifting = late, pausing = late;
    late.sensor_window_s = 1;
    check_share(late, 85);
    drifting.drift_pct = 30;
    check_share(drifting, 85);
    pausing.pause_every = 70;
    pausing.pause_s = 3;
    check_share(pausing, 85);
    pausing.pause_every = 4;
    pausing.pause_s = 0.1;
    check_share(pausing, 60);
}

/* The job turns from one that hardly minds the clock into one that follows it. */
static void test_a_change_of_phase(void)
{
    Curve before = curve_simulated(0.95, 1020, 300), after = curve_simulated(0.4, 1020, 300);
    for (unsigned change_at = 60; change_at < 700; change_at += 45) {
        LongJob job = long_job_usual(&before, 5, 0.1);
        job.steps = 4000;
        job.later = &after;
        job.change_at = change_at;
        LongJobOutcome outcome = tune(job);
        g_assert_cmpfloat(outcome_slowdown_pct(&outcome), <, 5.5);
        assert_near(outcome.result.tuned.setting, curve_best(&after, 5), 30);
    }
}

/* Validation that prints nothing, and follows the clock where training hardly does. */
static void test_silent_work_runs_at_the_baseline(void)
{
    Curve training = curve_simulated(0.95, 1020, 300), validation = curve_simulated(0, 1020, 300);
    LongJob job = long_job_usual(&training, 5, 0.05);
    job.later = &validation;
    job.pauses_work = true;
    job.pause_every = 400;
    job.pause_s = 20;
    LongJobOutcome outcome = tune(job);
    g_assert_cmpint(outcome.result.tuned.verdict, ==, TUNER_SAVES);
    g_assert_cmpfloat(outcome_slowdown_pct(&outcome), <, 5);
    g_assert_cmpfloat(outcome.last, ==, SEARCH_BASELINE);
}

static void test_a_late_change_to_slow_work(void)
{
    Curve before = curve_simulated(0.95, 1020, 300), after = curve_simulated(0, 1020, 300);
    LongJob job = long_job_usual(&before, 5, 0.05);
    job.steps = 1000;
    job.later = &after;
    job.change_at = 600;
    LongJobOutcome outcome = tune(job);
    g_assert_cmpfloat(outcome_slowdown_pct(&outcome), <, 5.5);
}

static void test_flat_energy(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    Curve flat = curve_saving(0);
    LongJob job = long_job_usual(&flat, 5, 0.05);
    int saves = 0;
    for (int trial = 0; trial < 40; trial++) {
        LongJobOutcome outcome = long_job_tune(&job, random);
        saves += outcome.result.tuned.verdict == TUNER_SAVES;
        g_assert_cmpfloat(outcome_slowdown_pct(&outcome), <, 5);
    }
    g_assert_cmpint(saves, <=, 2);
}

static void test_ending_in_any_phase(void)
{
    bool seen[LIVE_HOLDING + 1] = {false};
    LongJob job = usual_job(0.1);
    for (job.steps = 0; job.steps < 250; job.steps += 10) {
        LongJobOutcome outcome = tune(job);
        seen[outcome.result.phase] = true;
        g_assert_cmpint(outcome.result.tuned.reason, ==,
                        outcome.result.phase == LIVE_HOLDING ? TUNER_CONFIRMED : TUNER_UNFINISHED);
        g_assert_cmpint(known(outcome.result.job_saved_j.low), ==, outcome.result.rounds > 0);
        assert_near(outcome.result.job_saved_pct.mean, outcome_saved_pct(&outcome), 2.5);
    }
    for (size_t phase = 0; phase < G_N_ELEMENTS(seen); phase++)
        g_assert_true(seen[phase]);
}

static void test_settings_that_do_not_hold(void)
{
    LongJob job = long_job_usual(&usual_curve, NAN, 0.1);
    job.refused_below = 1150;
    LongJobOutcome outcome = tune(job);
    g_assert_cmpfloat(outcome.result.tuned.setting, >=, 1150);
    g_assert_cmpfloat(outcome_saved_pct(&outcome), >, 10);
    job.refused_below = INFINITY;
    outcome = tune(job);
    g_assert_cmpint(outcome.result.tuned.reason, ==, TUNER_FAILED);
    g_assert_cmpint(outcome.result.phase, ==, LIVE_HOLDING);
    g_assert_cmpfloat(outcome.result.job_saved_j.mean, ==, 0);
}

static void test_nothing_is_tried_without_progress_and_energy(void)
{
    SearchGoal goal = curve_goal(&usual_curve, 5);
    g_autoptr(Live) repeating = live_new(&goal, (LiveTiming){NAN, 0.1}, 0);
    g_autoptr(Live) blind = live_new(&goal, (LiveTiming){NAN, 0.1}, 0);
    for (int tick = 1; tick < 2000; tick++) {
        live_progress(repeating, tick * 0.1, 7);
        g_assert_cmpint(live_energy(repeating, tick * 0.1, tick * 30).phase, ==, LIVE_STARTING);
        live_progress(blind, tick * 0.1, tick);
        g_assert_cmpint(live_energy(blind, tick * 0.1, NAN).phase, ==, LIVE_STARTING);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    usual_curve = curve_simulated(0.6, 1020, 300);
    g_test_add_func("/live/step-times", test_step_times);
    g_test_add_func("/live/counting", test_ways_of_counting);
    g_test_add_func("/live/unsteady", test_unsteady_jobs);
    g_test_add_func("/live/change", test_a_change_of_phase);
    g_test_add_func("/live/silent", test_silent_work_runs_at_the_baseline);
    g_test_add_func("/live/late-change", test_a_late_change_to_slow_work);
    g_test_add_func("/live/flat", test_flat_energy);
    g_test_add_func("/live/ending", test_ending_in_any_phase);
    g_test_add_func("/live/rejected", test_settings_that_do_not_hold);
    g_test_add_func("/live/blind", test_nothing_is_tried_without_progress_and_energy);
    return g_test_run();
}
