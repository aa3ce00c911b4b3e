#include "commands/analyze/outliers.h"

#include "optimize/stats.h"

enum { FEWEST_SAMPLES = 5 };

static const double BUSY_PCT = 30;

/* A difference must be this large, and also well beyond the scatter of the samples. */
static const double LEAST_CLOCK_SHARE = 0.05, LEAST_DEGREES = 10, LEAST_THROTTLED_POINTS = 20;
static const double LEAST_STANDARD_ERRORS = 4;

/* Loads that differ by more than this explain a difference. */
static const double UTIL_TOLERANCE_POINTS = 10, POWER_TOLERANCE = 1.1;

static inline void moments_add(Moments *moments, double value)
{
    if (!known(value))
        return;
    moments->count++;
    moments->sum += value;
    moments->squares += value * value;
}

static double mean_of(const Moments *moments)
{
    return moments->count >= FEWEST_SAMPLES ? moments->sum / moments->count : NAN;
}

static double variance_of_mean(const Moments *moments)
{
    double mean = mean_of(moments);
    return MAX(0, moments->squares / moments->count - mean * mean) / (moments->count - 1);
}

void busy_samples_add(BusySamples *busy, const LogSample *sample, double throttled)
{
    const double *value = sample->value;
    if (!known(value[LOG_GPU_UTIL]) || value[LOG_GPU_UTIL] < BUSY_PCT)
        return;
    if (busy->util_pct.count == 0)
        busy->first_s = sample->time.time_s;
    busy->last_s = sample->time.time_s;
    moments_add(&busy->util_pct, value[LOG_GPU_UTIL]);
    moments_add(&busy->power_w, value[LOG_POWER]);
    moments_add(&busy->measure[OUTLIER_SLOWER], value[LOG_CLOCK]);
    moments_add(&busy->measure[OUTLIER_HOTTER], value[LOG_TEMP]);
    moments_add(&busy->measure[OUTLIER_THROTTLED], 100 * throttled);
}

static bool is_sibling(const BusySamples *a, const BusySamples *b)
{
    if (a == b || a->gpu->host_number != b->gpu->host_number ||
        !g_str_equal(a->gpu->name, b->gpu->name))
        return false;
    double shared_s = MIN(a->last_s, b->last_s) - MAX(a->first_s, b->first_s);
    double spanned_s = MAX(a->last_s, b->last_s) - MIN(a->first_s, b->first_s);
    return !is_below(2 * shared_s, spanned_s) && 2 * MIN(a->util_pct.count, b->util_pct.count) >=
                                                     MAX(a->util_pct.count, b->util_pct.count);
}

/* A lighter load lets the clock fall, and a heavier one makes heat and meets the power cap. */
static bool load_explains(const BusySamples *own, const BusySamples *other, OutlierKind kind)
{
    double more_util = mean_of(&own->util_pct) - mean_of(&other->util_pct);
    double power_ratio = mean_of(&own->power_w) / mean_of(&other->power_w);
    if (kind == OUTLIER_SLOWER)
        return more_util < -UTIL_TOLERANCE_POINTS;
    return known(power_ratio) ? power_ratio > POWER_TOLERANCE : more_util > UTIL_TOLERANCE_POINTS;
}

static bool is_clearly_worse(const BusySamples *own, const BusySamples *other, OutlierKind kind)
{
    const Moments *ours = &own->measure[kind], *theirs = &other->measure[kind];
    double excess = mean_of(ours) - mean_of(theirs);
    double least = kind == OUTLIER_HOTTER ? LEAST_DEGREES : LEAST_THROTTLED_POINTS;
    if (kind == OUTLIER_SLOWER) {
        excess = -excess;
        least = LEAST_CLOCK_SHARE * mean_of(theirs);
    }
    double noise = sqrt(variance_of_mean(ours) + variance_of_mean(theirs));
    return excess >= least && excess > LEAST_STANDARD_ERRORS * noise &&
           !load_explains(own, other, kind);
}

/* Where half of the GPUs are alike, as in the rear row of a server, none of them stands out. */
static void compare(const BusySamples *own, const GPtrArray *siblings, OutlierKind kind,
                    GArray *outliers)
{
    g_autofree double *means = g_new(double, siblings->len);
    guint count = 0, better = 0;
    for (guint i = 0; i < siblings->len; i++) {
        const BusySamples *other = siblings->pdata[i];
        means[count] = mean_of(&other->measure[kind]);
        count += known(means[count]);
        better += is_clearly_worse(own, other, kind);
    }
    if (better == 0 || (better < count && 2 * better <= count + 1))
        return;
    stats_sort(means, count);
    Outlier outlier = {own->gpu, kind, mean_of(&own->measure[kind]),
                       (means[count / 2] + means[(count - 1) / 2]) / 2, count};
    g_array_append_val(outliers, outlier);
}

GArray *outliers_find(const GPtrArray *all)
{
    GArray *outliers = g_array_new(FALSE, FALSE, sizeof(Outlier));
    for (guint i = 0; i < all->len; i++) {
        const BusySamples *own = all->pdata[i];
        if (own->util_pct.count < FEWEST_SAMPLES)
            continue;
        g_autoptr(GPtrArray) siblings = g_ptr_array_new();
        for (guint j = 0; j < all->len; j++)
            if (is_sibling(own, all->pdata[j]))
                g_ptr_array_add(siblings, all->pdata[j]);
        for (OutlierKind kind = 0; kind < OUTLIER_KIND_COUNT; kind++)
            compare(own, siblings, kind, outliers);
    }
    return outliers;
}
