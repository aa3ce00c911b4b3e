/* A job's true time and energy at each setting, and the tuner of repeated runs replayed on it.
 * The benchmark and the unit tests share this. */
#pragma once

#include "optimize/tuner.h"

enum { CURVE_MOST_SETTINGS = 256 };

/* Settings ascend, and the highest is the baseline. */
typedef struct {
    SearchKnob knob;
    size_t count;
    double setting[CURVE_MOST_SETTINGS];
    TunerRun run[CURVE_MOST_SETTINGS];
} Curve;

/* The simulated GPU's model, at 210 to 1410 MHz. Its defaults are 0.6, 1020 and 300. */
static inline Curve curve_simulated(double fixed, double ridge_mhz, double top_w)
{
    Curve curve = {.knob = SEARCH_CLOCK, .count = 81};
    for (size_t i = 0; i < curve.count; i++) {
        double mhz = 210 + 15.0 * i, f = mhz / 1410;
        double volts = 0.8 + 0.2 * fmax(mhz - ridge_mhz, 0) / (1410 - ridge_mhz);
        double time_s = fixed + (1 - fixed) / f;
        curve.setting[i] = mhz;
        curve.run[i] =
            (TunerRun){time_s, time_s * (60 + (top_w - 60) * (0.2 + 0.8 * f * volts * volts))};
    }
    return curve;
}

/* A job whose energy falls evenly to `saved_pct` at 1020 MHz, within a 5% slowdown, and then
 * rises again. With 0 its energy is the same everywhere. */
static inline Curve curve_saving(double saved_pct)
{
    Curve curve = curve_simulated(0.92, 1020, 300);
    for (size_t i = 0; i < curve.count; i++)
        curve.run[i].energy_j =
            300 * (1 - saved_pct / 100 * (1 - fabs(curve.setting[i] - 1020) / 390));
    return curve;
}

static inline SearchGoal curve_goal(const Curve *curve, double limit_pct)
{
    return (SearchGoal){
        curve->knob, curve->setting, curve->count, NAN, limit_pct, SEARCH_ENERGY, 0};
}

/* The baseline's for SEARCH_BASELINE and for an unknown setting. */
static inline TunerRun curve_at(const Curve *curve, double setting)
{
    size_t i = 0;
    while (i + 1 < curve->count && curve->setting[i] != setting)
        i++;
    return curve->run[i];
}

static inline double curve_slowdown_pct(const Curve *curve, double setting)
{
    return 100 * (curve_at(curve, setting).time_s / curve_at(curve, NAN).time_s - 1);
}

static inline double curve_saved_pct(const Curve *curve, double setting)
{
    return 100 * (1 - curve_at(curve, setting).energy_j / curve_at(curve, NAN).energy_j);
}

/* What a full sweep finds. */
static inline double curve_best(const Curve *curve, double limit_pct)
{
    double best = SEARCH_BASELINE;
    for (size_t i = 0; i < curve->count; i++)
        if (curve->run[i].energy_j < curve_at(curve, best).energy_j &&
            !(curve_slowdown_pct(curve, curve->setting[i]) > limit_pct))
            best = curve->setting[i];
    return best;
}

/* The extra energy over the best setting's. One that is over the limit earns no credit. */
static inline double curve_regret_pct(const Curve *curve, double limit_pct, double setting)
{
    double best_j = curve_at(curve, curve_best(curve, limit_pct)).energy_j;
    return fmax(100 * (curve_at(curve, setting).energy_j / best_j - 1), 0);
}

static inline double scatter(GRand *random, double noise_pct)
{
    double radius = sqrt(-2 * log(1 - g_rand_double(random)));
    return exp(noise_pct / 100 * radius * cos(2 * G_PI * g_rand_double(random)));
}

/* Time and power scatter independently, as the simulator's do, so energy scatters more. */
static inline TunerRun curve_measure(const Curve *curve, double setting, double noise_pct,
                                     GRand *random)
{
    TunerRun run = curve_at(curve, setting);
    double time = scatter(random, noise_pct), power = scatter(random, noise_pct);
    return (TunerRun){run.time_s * time, run.energy_j * time * power};
}

/* The default procedure, after a warm-up that is 1.5% slow. */
static inline TunerResult curve_tune(const Curve *curve, const SearchGoal *goal, double noise_pct,
                                     GRand *random, unsigned *runs)
{
    TunerRun first = curve_measure(curve, SEARCH_BASELINE, noise_pct, random);
    g_autoptr(Tuner) tuner = tuner_new(goal, TUNER_DEFAULT_RUNS,
                                       (TunerRun){first.time_s * 1.015, first.energy_j * 1.015});
    *runs = 1;
    for (TunerStep step; tuner_next(tuner, &step); ++*runs)
        tuner_record(tuner, curve_measure(curve, step.setting, noise_pct, random));
    return tuner_result(tuner);
}

static inline bool covers(Estimate estimate, double truth)
{
    return estimate.low <= truth && truth <= estimate.high;
}
