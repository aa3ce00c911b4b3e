#include "control/clock_watch.h"

#include "device/throttle.h"

/* Under a ceiling a GPU may choose a lower clock, but not from this utilisation up. */
static const double LOADED_PCT = 80;

/* A limit is further under the request than the step by which a warm chip gives way. */
static const double LIMIT_GAP_MHZ = 20;

static const double ASTRAY = 0.05, ASTRAY_FOR_S = 0.9;
enum { SAMPLES_TO_LEARN = 3, SAMPLES_TO_BE_SURE = 5 };

void clock_watch_init(ClockWatch *watch)
{
    *watch = (ClockWatch){.baseline = {NAN, NAN, NAN, NAN, false, false},
                          .last_busy_s = NAN,
                          .limit_mhz = NAN,
                          .ceiling_mhz = NAN,
                          .previous_mhz = NAN,
                          .has_acted = true};
}

void clock_watch_change(ClockWatch *watch, double ceiling_mhz, double acts_by_s)
{
    bool is_same =
        ceiling_mhz == watch->ceiling_mhz || (!known(ceiling_mhz) && !known(watch->ceiling_mhz));
    bool had_acted = watch->has_acted;
    *watch = (ClockWatch){.baseline = watch->baseline,
                          .busy_s = watch->busy_s,
                          .last_busy_s = NAN,
                          .limit_mhz = watch->limit_mhz,
                          .ceiling_mhz = ceiling_mhz,
                          .previous_mhz = is_same ? NAN : watch->ceiling_mhz,
                          .acts_by_s = fmax(acts_by_s, is_same ? watch->acts_by_s : -INFINITY)};
    /* With two changes under way, the clock may pass through any value. */
    watch->is_changing = !is_same && had_acted;
}

bool clock_is_over(double mhz, double ceiling_mhz)
{
    return is_above(mhz, ceiling_mhz + fmax(CLOCK_SLACK * ceiling_mhz, CLOCK_SLACK_MHZ));
}

static bool is_slowed(const Reading *reading)
{
    double reasons = reading->value[METRIC_THROTTLE];
    return !known(reasons) || (unsigned)reasons & THROTTLE_SLOWING;
}

static bool is_loaded(const Reading *reading)
{
    return reading_is_busy(reading) && !is_below(reading->value[METRIC_GPU_UTIL], LOADED_PCT);
}

/* Whether the clock is one that the setting before the change would not have given. */
static bool shows_change(const ClockWatch *watch, double mhz)
{
    if (known(watch->previous_mhz) && !is_below(watch->ceiling_mhz, watch->previous_mhz))
        return is_above(mhz, watch->previous_mhz + CLOCK_SLACK_MHZ);
    double expected_mhz = min_known(watch->ceiling_mhz, watch->limit_mhz);
    double before_mhz =
        known(watch->previous_mhz) ? watch->previous_mhz : watch->baseline.highest_mhz;
    return fabs(mhz - expected_mhz) <= CLOCK_SLACK_MHZ && !is_below(before_mhz, mhz + 1);
}

static bool has_computing_process(const Reading *reading)
{
    for (guint i = 0; i < reading->processes->len; i++) {
        const GpuProcess *process = &g_array_index(reading->processes, GpuProcess, i);
        if (process->computes && !process->draws)
            return true;
    }
    return !known(reading->value[METRIC_PROCESSES]);
}

static void add_to_baseline(BaselineClock *baseline, const Reading *reading, double mhz)
{
    baseline->lowest_mhz = min_known(baseline->lowest_mhz, mhz);
    baseline->highest_mhz = max_known(baseline->highest_mhz, mhz);
    baseline->persistent |= reading->value[METRIC_PERSISTENCE] == 1;
    if (!known(reading->value[METRIC_GPU_UTIL]))
        return;
    if (is_loaded(reading) && !is_slowed(reading))
        baseline->loaded_mhz = max_known(baseline->loaded_mhz, mhz);
    if (reading_is_busy(reading) || has_computing_process(reading))
        return;
    baseline->idle_mhz = min_known(baseline->idle_mhz, mhz);
    baseline->has_desktop |= reading->processes->len > 0;
}

static void add_astray(ClockWatch *watch, const Reading *reading, double mhz)
{
    double share = mhz / min_known(watch->ceiling_mhz, watch->limit_mhz) - 1;
    bool is_astray =
        known(watch->ceiling_mhz) &&
        (share > ASTRAY || (share < -ASTRAY && is_loaded(reading) && !is_slowed(reading)));
    if (watch->astray == 0)
        watch->astray_since_s = reading->at_s;
    watch->astray = is_astray ? watch->astray + 1 : 0;
    watch->astray_s = reading->at_s - watch->astray_since_s;
}

void clock_watch_add(ClockWatch *watch, const Reading *reading)
{
    double mhz = reading->value[METRIC_CLOCK];
    watch->has_acted |=
        reading->at_s >= watch->acts_by_s || (watch->is_changing && shows_change(watch, mhz));
    /* The clock of an idle GPU may have matched by chance. */
    if (reading->at_s < watch->acts_by_s && clock_is_over(mhz, watch->ceiling_mhz))
        watch->has_acted = false;
    if (!known(mhz) || !watch->has_acted)
        return;
    if (!known(watch->ceiling_mhz))
        add_to_baseline(&watch->baseline, reading, mhz);
    /* Some readings have the clock alone. */
    if (!known(reading->value[METRIC_GPU_UTIL]) && !known(reading->value[METRIC_PROCESSES]))
        return;
    if (!reading_is_busy(reading)) {
        watch->last_busy_s = NAN;
        watch->astray = 0;
        return;
    }
    watch->busy_s = sum_known(watch->busy_s, reading->at_s - watch->last_busy_s);
    watch->last_busy_s = reading->at_s;
    spread_add(&watch->clock_mhz, mhz);
    spread_add(&watch->mem_clock_mhz, reading->value[METRIC_MEM_CLOCK]);
    if (is_loaded(reading))
        spread_add(&watch->loaded_mhz, mhz);
    watch->slowed |= is_slowed(reading);
    watch->on_target +=
        fabs(mhz - min_known(watch->ceiling_mhz, watch->limit_mhz)) <= CLOCK_SLACK_MHZ;
    add_astray(watch, reading, mhz);
}

/* Some chips give a reason at their limit. It is not power if the same job ran faster unlocked. */
void clock_watch_learn_limit(ClockWatch *watch, double top_mhz, bool same_power)
{
    const Spread *seen = &watch->clock_mhz;
    if (seen->count < SAMPLES_TO_LEARN || seen->max - seen->min > 2 * CLOCK_SLACK_MHZ ||
        !is_below(seen->max, watch->ceiling_mhz - LIMIT_GAP_MHZ) ||
        is_below(seen->max, CLOCK_LEAST_BOOST * top_mhz))
        return;
    bool ran_faster = clock_is_over(watch->baseline.loaded_mhz, seen->max);
    if (watch->slowed ? same_power && ran_faster : watch->loaded_mhz.count > 0 || ran_faster)
        watch->limit_mhz = max_known(watch->limit_mhz, seen->max);
}

bool clock_watch_has_worked(const ClockWatch *watch)
{
    return watch->busy_s >= CLOCK_WORKED_S;
}

double clock_watch_breach(const ClockWatch *watch, double top_mhz)
{
    if (clock_is_over(spread_mean(&watch->clock_mhz), watch->ceiling_mhz))
        return spread_mean(&watch->clock_mhz);
    double least_mhz = fmin(watch->ceiling_mhz * (1 - CLOCK_SAG), CLOCK_LEAST_BOOST * top_mhz);
    if (known(watch->ceiling_mhz) && !watch->slowed &&
        is_below(spread_max(&watch->loaded_mhz), least_mhz))
        return spread_mean(&watch->loaded_mhz);
    return NAN;
}

bool clock_watch_is_overruled(const ClockWatch *watch)
{
    return watch->on_target >= SAMPLES_TO_BE_SURE && watch->astray >= SAMPLES_TO_BE_SURE &&
           watch->astray_s >= ASTRAY_FOR_S;
}
