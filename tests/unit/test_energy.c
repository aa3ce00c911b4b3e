/* A job with a known energy, seen through models of real sensors. */
#include "near.h"
#include "sample/energy.h"

typedef enum {
    COUNTER_SOUND,
    COUNTER_NONE,
    COUNTER_STUCK,
    COUNTER_STICKS_LATE,
    COUNTER_RESETS,
    COUNTER_WRONG_UNIT
} Counter;

typedef struct {
    double seconds, window_s, phase_s;
    Counter counter;
    double blind_from_s, blind_until_s;
} Scene;

static const double IDLE_W = 60, BUSY_W = 300, AFTER_W = 90;

static double true_energy(const Scene *scene, double at_s)
{
    return IDLE_W * (100 + MIN(at_s, 0)) + BUSY_W * CLAMP(at_s, 0, scene->seconds) +
           AFTER_W * MAX(at_s - scene->seconds, 0);
}

static EnergySample sense(const Scene *scene, double at_s)
{
    if (at_s > scene->blind_from_s && at_s < scene->blind_until_s)
        return (EnergySample){at_s, NAN, NAN};
    double renewed_s = floor((at_s - scene->phase_s) / 0.1) * 0.1 + scene->phase_s;
    double joules = true_energy(scene, renewed_s);
    const double counters[] = {
        [COUNTER_SOUND] = joules,
        [COUNTER_NONE] = NAN,
        [COUNTER_STUCK] = 16.43,
        [COUNTER_STICKS_LATE] = true_energy(scene, MIN(renewed_s, scene->seconds * 0.85)),
        [COUNTER_RESETS] = joules - (at_s > 5 ? true_energy(scene, 4.5) : 0),
        [COUNTER_WRONG_UNIT] = joules / 65.536,
    };
    double power_w = (joules - true_energy(scene, renewed_s - scene->window_s)) / scene->window_s;
    return (EnergySample){at_s, power_w, counters[scene->counter]};
}

/* Samples as a run does: often at both ends. */
static Energy measure(const Scene *scene)
{
    SensorLag lag = {MAX(scene->window_s, 0.1), 0.1};
    EnergyTrack track;
    energy_track_init(&track, 6);
    for (int tick = 0; tick * 0.02 < scene->seconds; tick += tick < 100 ? 1 : 5)
        energy_track_add(&track, sense(scene, tick * 0.02 - 0.001));
    energy_track_add(&track, sense(scene, scene->seconds + 0.001));
    EnergyTrack at_end = track;
    for (int tick = 1; tick * 0.02 < lag.window_s + lag.refresh_s + 0.04; tick++)
        energy_track_add(&track, sense(scene, scene->seconds + tick * 0.02));
    return energy_between(&at_end, &track, 0, scene->seconds, lag);
}

static void test_within_one_percent(void)
{
    const double WINDOWS[] = {0.025, 0.1, 1};
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    for (int trial = 0; trial < 3600; trial++) {
        Scene scene = {
            .seconds = g_rand_double_range(random, 10, 10.1),
            .window_s = WINDOWS[trial % 3],
            .phase_s = g_rand_double_range(random, 0, 0.1),
            .counter = trial / 3 % (COUNTER_WRONG_UNIT + 1),
        };
        Energy energy = measure(&scene);
        assert_near(energy.joules / (BUSY_W * scene.seconds), 1, 0.01);
        g_assert_cmpint(energy.source, ==,
                        scene.counter == COUNTER_SOUND ? ENERGY_COUNTER : ENERGY_INTEGRAL);
        g_assert_cmpint(energy.counter_rejected, ==, scene.counter > COUNTER_NONE);
        g_assert_false(energy.partial);
    }
}

static void test_short_job_is_never_zero(void)
{
    for (int ms = 1; ms < 1000; ms += 7) {
        Energy energy = measure(&(Scene){.seconds = ms / 1000.0, .window_s = 0.1, .phase_s = 0.07});
        g_assert_cmpfloat(energy.joules, >=, 0.99 * IDLE_W * ms / 1000);
        g_assert_cmpfloat(energy.joules, <=, 1.25 * BUSY_W * ms / 1000);
    }
}

static void test_only_a_counter_spans_a_gap(void)
{
    Energy energy = measure(&(Scene){10, 0.1, 0, COUNTER_NONE, 3, 7});
    g_assert_true(energy.partial);
    assert_near(energy.joules, 6 * BUSY_W, 0.25 * BUSY_W);
    assert_near(energy.mean_w, BUSY_W, 0.03 * BUSY_W);
    energy = measure(&(Scene){10, 0.1, 0, COUNTER_SOUND, 3, 7});
    g_assert_false(energy.partial);
    assert_near(energy.joules, 10 * BUSY_W, 0.1 * BUSY_W);
    energy = measure(&(Scene){10, 0.1, 0, COUNTER_SOUND, -1, 99});
    g_assert_false(known(energy.joules));
    g_assert_true(energy.partial);
}

static void test_tally_follows_the_truth(void)
{
    const double INTERVALS[] = {0.01, 0.1, 1};
    for (int trial = 0; trial < 18; trial++) {
        Scene scene = {.seconds = 100, .window_s = 0.1, .phase_s = 0.033, .counter = trial / 3};
        double interval_s = INTERVALS[trial % 3], before = 0;
        EnergyTally tally;
        energy_tally_init(&tally, 6);
        for (long tick = 0; tick <= lround(98 / interval_s); tick++) {
            energy_tally_add(&tally, sense(&scene, 1 + (double)tick * interval_s));
            g_assert_cmpfloat(tally.joules, >=, before);
            before = tally.joules;
        }
        assert_near(tally.joules / (98 * BUSY_W), 1, 0.002);
        g_assert_false(tally.partial);
    }
}

static void test_tally_prefers_the_counter_between_sparse_samples(void)
{
    EnergyTally tally;
    energy_tally_init(&tally, 25);
    energy_tally_add(&tally, (EnergySample){0, 60, 1000});
    energy_tally_add(&tally, (EnergySample){10, 300, 3900});
    g_assert_cmpfloat(tally.joules, ==, 2900);
    g_assert_cmpint(tally.source, ==, ENERGY_COUNTER);
    energy_tally_add(&tally, (EnergySample){3600, 300, 900000});
    g_assert_cmpfloat(tally.joules, ==, 2900);
    g_assert_true(tally.partial);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/energy/within-one-percent", test_within_one_percent);
    g_test_add_func("/energy/short-job", test_short_job_is_never_zero);
    g_test_add_func("/energy/gap", test_only_a_counter_spans_a_gap);
    g_test_add_func("/energy/tally", test_tally_follows_the_truth);
    g_test_add_func("/energy/tally-sparse", test_tally_prefers_the_counter_between_sparse_samples);
    return g_test_run();
}
