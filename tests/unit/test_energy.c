/* A job with a known energy, seen through models of real sensors. */
#include "near.h"
#include "sample/energy.h"

typedef enum {
    COUNTER_SOUND,
    COUNTER_NONE,
    COUNTER_STUCK,
    COUNTER_STICKS_LATE,
    COUNTER_RESETS,
    COUNTER_LEAPS,
    COUNTER_HALVED,
    COUNTER_WRONG_UNIT
} Counter;

typedef struct {
    double seconds, window_s, phase_s;
    Counter counter;
    double blind_from_s, blind_until_s;
} Scene;

static const double IDLE_W = 60, BUSY_W = 300, AFTER_W = 90, LONGEST_STEP_S = 6;

static double true_energy(const Scene *scene, double at_s)
{
    return IDLE_W * (100 + MIN(at_s, 0)) + BUSY_W * CLAMP(at_s, 0, scene->seconds) +
           AFTER_W * MAX(at_s - scene->seconds, 0);
}

static EnergySample sense(const Scene *scene, double at_s)
{
    if (at_s > scene->blind_from_s && at_s < scene->blind_until_s)
        return (EnergySample){at_s, NAN, NAN, NAN, at_s, at_s, LONGEST_STEP_S, false};
    double renewed_s = floor((at_s - scene->phase_s) / 0.1) * 0.1 + scene->phase_s;
    double joules = true_energy(scene, renewed_s);
    const double counters[] = {
        [COUNTER_SOUND] = joules,
        [COUNTER_NONE] = NAN,
        [COUNTER_STUCK] = 16.43,
        [COUNTER_STICKS_LATE] = true_energy(scene, MIN(renewed_s, scene->seconds * 0.85)),
        [COUNTER_RESETS] = joules - (at_s > 5 ? true_energy(scene, 4.5) : 0),
        [COUNTER_LEAPS] = joules + (at_s > 5 ? 4e6 : 0),
        [COUNTER_HALVED] = joules / 2,
        [COUNTER_WRONG_UNIT] = joules / 65.536,
    };
    double power_w = (joules - true_energy(scene, renewed_s - scene->window_s)) / scene->window_s;
    return (EnergySample){at_s, power_w, power_w,        counters[scene->counter],
                          at_s, at_s,    LONGEST_STEP_S, false};
}

static EnergyTrack new_track(const Scene *scene)
{
    EnergyTrack track;
    energy_track_init(&track);
    track.sensor = (EnergySensor){{MAX(scene->window_s, 0.1), 0.1}, 0, 400, false};
    return track;
}

static void add(EnergyTrack *track, const Scene *scene, double at_s)
{
    EnergySample sample = sense(scene, at_s);
    energy_track_add(track, &sample);
}

/* Samples as a run does: often at both ends. */
static Energy measure(const Scene *scene)
{
    EnergyTrack track = new_track(scene);
    for (int tick = -6; tick <= 0; tick++)
        add(&track, scene, tick * 0.02 - 0.001);
    EnergyTrack start = track;
    for (int tick = 1; tick * 0.047 < scene->seconds; tick++)
        add(&track, scene, tick * 0.047);
    for (int tick = 0; tick * 0.02 < track.sensor.lag.window_s + 0.14; tick++)
        add(&track, scene, scene->seconds + tick * 0.02);
    return energy_between(&start, 0, &track, scene->seconds);
}

static void test_within_one_percent(void)
{
    const double WINDOWS[] = {0.025, 0.1, 1};
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    for (int trial = 0; trial < 1200; trial++) {
        Scene scene = {
            .seconds = g_rand_double_range(random, 10, 10.1),
            .window_s = WINDOWS[trial % 3],
            .phase_s = g_rand_double_range(random, 0, 0.1),
            .counter = trial / 3 % (COUNTER_WRONG_UNIT + 1),
        };
        Energy energy = measure(&scene);
        assert_near(energy.joules / (BUSY_W * scene.seconds), 1, 0.01);
        g_assert_cmpint(energy.source == ENERGY_COUNTER, ==, scene.counter == COUNTER_SOUND);
        if (scene.counter == COUNTER_SOUND)
            assert_near(energy.joules, BUSY_W * scene.seconds, energy.error_j);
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

static void test_total_follows_the_truth(void)
{
    const double INTERVALS[] = {0.01, 0.1, 1};
    for (int trial = 0; trial < 3 * (COUNTER_WRONG_UNIT + 1); trial++) {
        Scene scene = {.seconds = 100, .window_s = 1, .phase_s = 0.033, .counter = trial / 3};
        double interval_s = INTERVALS[trial % 3];
        EnergyTrack track = new_track(&scene);
        add(&track, &scene, 2);
        EnergyTrack start = track;
        for (long tick = 1; tick <= lround(97 / interval_s); tick++)
            add(&track, &scene, 2 + (double)tick * interval_s);
        Energy energy = energy_so_far(&start, 2, &track, 99);
        assert_near(energy.joules / (97 * BUSY_W), 1, 0.002);
        g_assert_false(energy.partial);
    }
}

static Energy total_after(EnergyTrack *track, double at_s, double power_w, double counter_j)
{
    static EnergyTrack start;
    energy_track_add(track,
                     &(EnergySample){at_s, power_w, power_w, counter_j, at_s, at_s, 25, false});
    if (at_s == 0)
        start = *track;
    return energy_so_far(&start, 0, track, at_s);
}

static void test_sparse_samples_cannot_overrule_the_counter(void)
{
    EnergyTrack track = new_track(&(Scene){.window_s = 0.1});
    total_after(&track, 0, 60, 1000);
    Energy energy = total_after(&track, 10, 60, 3900);
    assert_near(energy.joules, 2900, 1);
    g_assert_cmpint(energy.source, ==, ENERGY_COUNTER);
    /* It may have wrapped in an hour, so it spans no such gap. */
    energy = total_after(&track, 3600, 60, 9000);
    assert_near(energy.joules, 2900, 10);
    g_assert_true(energy.partial);
}

static void test_a_sensor_that_sees_a_quarter_cannot_overrule_the_counter(void)
{
    for (int kind = 0; kind < 4; kind++) {
        bool has_counter = kind % 2;
        EnergyTrack track = new_track(&(Scene){.window_s = 0.1});
        track.sensor.unseen_share = kind < 2 ? 0.75 : 0.5;
        Energy energy;
        for (int tenth = 0; tenth <= 300; tenth++)
            energy =
                total_after(&track, tenth / 10.0, 300, has_counter ? 1000 + 12.0 * tenth : NAN);
        assert_near(energy.joules, has_counter ? 3600 : 9000, 20);
        g_assert_false(energy.counter_rejected);
        g_assert_cmpint(energy.rough, ==, !has_counter);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/energy/within-one-percent", test_within_one_percent);
    g_test_add_func("/energy/short-job", test_short_job_is_never_zero);
    g_test_add_func("/energy/gap", test_only_a_counter_spans_a_gap);
    g_test_add_func("/energy/total", test_total_follows_the_truth);
    g_test_add_func("/energy/sparse", test_sparse_samples_cannot_overrule_the_counter);
    g_test_add_func("/energy/aliased",
                    test_a_sensor_that_sees_a_quarter_cannot_overrule_the_counter);
    return g_test_run();
}
