#include "optimize/bound.h"

#include "optimize/stats.h"

/* Samples this close in depth count as repeats. */
#define REPEAT_DEPTH 0.03

/* The margin under the bound, as shares of the room between the baseline and the bound. */
#define LEAST_MARGIN 0.05
#define MOST_MARGIN 0.6

/* Samples that have been pooled. */
typedef struct {
    double depth, value, weight;
} Level;

static int shallower_first(const void *left, const void *right)
{
    double a = ((const BoundSample *)left)->depth, b = ((const BoundSample *)right)->depth;
    return (a > b) - (a < b);
}

/* Isotonic regression, by pooling adjacent violators. It returns the number of levels. */
static size_t fit_levels(const BoundSample *samples, size_t count, Level *levels)
{
    size_t top = 0;
    for (size_t i = 0; i < count;) {
        Spread repeats = {0};
        double depth = samples[i].depth;
        for (; i < count && samples[i].depth == depth; i++)
            spread_add(&repeats, samples[i].value);
        Level level = {depth, spread_mean(&repeats), (double)repeats.count};
        while (top > 0 && levels[top - 1].value > level.value) {
            Level last = levels[--top];
            double share = last.weight / (last.weight + level.weight);
            level = (Level){level.depth + share * (last.depth - level.depth),
                            level.value + share * (last.value - level.value),
                            last.weight + level.weight};
        }
        levels[top++] = level;
    }
    return top;
}

/* The deviation of one sample, from repeats on a curve of this slope; 0 if there are none. */
static double scatter_of(const BoundSample *samples, size_t count, double slope)
{
    Spread squares = {0};
    for (size_t i = 1; i < count; i++) {
        double step = samples[i].depth - samples[i - 1].depth;
        if (step <= REPEAT_DEPTH)
            spread_add(&squares, pow(samples[i].value - samples[i - 1].value - slope * step, 2));
    }
    return squares.count ? sqrt(spread_mean(&squares) / 2) : 0;
}

static double slope_of(Level from, Level to)
{
    return to.depth > from.depth ? (to.value - from.value) / (to.depth - from.depth) : 0;
}

/* The first level above `value`, or `count`. */
static size_t first_above(const Level *levels, size_t count, double value)
{
    size_t i = 0;
    while (i < count && levels[i].value <= value)
        i++;
    return i;
}

/* A queue's latency bends upwards, so the crossing lies beyond the chord to the first level that
 * is over, and short of the line through the last two that are under. */
static BoundReach cross(const Level *levels, size_t over, double target)
{
    Level last = levels[over - 1];
    double room = target - last.value, safe = last.depth + room / slope_of(last, levels[over]);
    if (over == 1)
        return (BoundReach){safe, fmax(safe, levels[over].depth / 4)};
    double slope = slope_of(levels[over - 2], last);
    double farthest = fmin(slope > 0 ? last.depth + room / slope : INFINITY, levels[over].depth);
    return (BoundReach){safe, fmax(safe, (safe + farthest) / 2)};
}

BoundReach bound_reach(const GArray *samples, double max, double deviations)
{
    g_autoptr(GArray) ordered = g_array_new(FALSE, FALSE, sizeof(BoundSample));
    g_array_append_vals(ordered, samples->data, samples->len);
    g_array_sort(ordered, shallower_first);
    const BoundSample *all = (const BoundSample *)ordered->data;
    g_autofree Level *levels = g_new0(Level, ordered->len);
    size_t count = fit_levels(all, ordered->len, levels);
    double room = max - levels[0].value;
    if (room < 0)
        return (BoundReach){0, 0};

    size_t last_under = first_above(levels, count, max) - 1;
    double scatter = scatter_of(all, ordered->len, slope_of(levels[0], levels[last_under]));
    double target = max - CLAMP(deviations * scatter, LEAST_MARGIN * room, MOST_MARGIN * room);
    size_t over = first_above(levels, count, target);
    return over == count ? (BoundReach){INFINITY, INFINITY} : cross(levels, over, target);
}
