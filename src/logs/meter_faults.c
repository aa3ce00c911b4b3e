/* Finds where single meters cannot be relied on. */
#include "logs/meter_series.h"

#include "logs/timeline.h"
#include "optimize/stats.h"

static void add_outage(MeterLog *log, const Meter *meter, MeterOutageKind kind, Span span)
{
    MeterOutage outage = {kind, span, meter->name};
    g_array_append_val(log->outages, outage);
}

/* With fewer, a meter does not show how often it changes. */
enum { LEAST_RUNS = 8 };

/* How a meter's readings change. A run is some readings in a row that are the same. */
typedef struct {
    guint runs;
    guint usual_length; /* nine runs in ten have at most as many readings */
    guint rises, falls, turns;
    double least_change, usual_change;
    Spread values;
    bool is_coarse; /* it mostly changes by its least step, and often repeats itself */
} Behaviour;

static guint end_of_run(const Meter *meter, guint first)
{
    const MeterReading *all = meter->readings;
    guint end = first + 1;
    while (end < meter->count && all[end].value == all[first].value)
        end++;
    return end;
}

static Behaviour observe(const Meter *meter)
{
    const MeterReading *all = meter->readings;
    guint count = meter->count, changes = 0, least_steps = 0, repeating = 0;
    Behaviour seen = {.least_change = INFINITY};
    g_autofree double *lengths = g_new(double, count + 1);
    g_autofree double *sizes = g_new(double, count + 1);
    double last_change = 0;
    for (guint first = 0, end; first < count; first = end) {
        end = end_of_run(meter, first);
        seen.runs++;
        spread_add_times(&seen.values, all[first].value, end - first);
        if (end - first > 1)
            lengths[repeating++] = end - first;
        double change = end < count ? all[end].value - all[first].value : NAN;
        if (!known(change))
            continue;
        seen.rises += change > 0;
        seen.falls += change < 0;
        seen.turns += change * last_change < 0;
        seen.least_change = MIN(seen.least_change, fabs(change));
        sizes[changes++] = fabs(change);
        last_change = change;
    }
    for (guint i = 0; i < changes; i++)
        least_steps += sizes[i] < 1.5 * seen.least_change;
    stats_sort(sizes, changes);
    seen.usual_change = changes > 0 ? sizes[changes / 2] : 0;
    stats_sort(lengths, repeating);
    guint longest_tenth = seen.runs / 10 + 1;
    seen.usual_length =
        repeating > longest_tenth ? (guint)lengths[repeating - longest_tenth - 1] : 1;
    seen.is_coarse = seen.usual_length > 1 && 2 * least_steps > changes;
    return seen;
}

/* Whether reading `i` is further from the one before than noise would take it. So are the ends. */
static bool is_jump(const Meter *meter, guint i, double noise)
{
    const double least_share = 0.05;
    const MeterReading *all = meter->readings;
    return i == 0 || i == meter->count ||
           fabs(all[i].value - all[i - 1].value) > MAX(8 * noise, least_share * all[i].value);
}

/* Returns the most readings in a row that may be the same in a sound meter. If repeats come by
 * chance, one run in 10^8 is eight times the usual length. Nothing can be said of a meter that
 * seldom changes, or of one so coarse that a steady load stays within one of its steps. */
static guint longest_sound_run(const Meter *meter, const Behaviour *seen)
{
    const guint factor = 8;
    if (seen->runs < LEAST_RUNS || (seen->is_coarse && !meter->unit.is_energy))
        return G_MAXUINT;
    guint longest = factor * seen->usual_length, long_runs = 0, in_long_runs = 0, levels = 0;
    for (guint first = 0, end; first < meter->count; first = end) {
        end = end_of_run(meter, first);
        if (end - first <= longest)
            continue;
        long_runs++;
        in_long_runs += end - first;
        levels +=
            is_jump(meter, first, seen->usual_change) && is_jump(meter, end, seen->usual_change);
    }
    /* A meter without noise goes from one level to the next, by a jump or a ramp, and stays there.
     * One that freezes stays where its noise left it. */
    bool ramps = long_runs >= 3 && 4 * seen->turns < seen->runs && 2 * in_long_runs > meter->count;
    bool holds_levels = ramps || (levels >= 2 && levels == long_runs);
    return holds_levels && !meter->unit.is_energy ? G_MAXUINT : longest;
}

/* Whether it goes up and down by itself, and not only between the levels of its load. */
static bool flickers(const Behaviour *seen)
{
    const double most_share = 0.15;
    bool only_jumps = seen->usual_length > LEAST_RUNS &&
                      seen->usual_change > most_share * spread_mean(&seen->values);
    return seen->turns >= LEAST_RUNS && 4 * seen->turns > seen->runs && !only_jumps;
}

/* Whether a meter of power that seldom changes began as one with noise does, and then stopped. One
 * that never changes may feed a steady load, so it must have a reading that nobody would state. */
static bool has_stopped(const Meter *meter, const Behaviour *seen, guint longest, double beside_w)
{
    const double round_w = 10, noise_share = 0.05;
    if (seen->runs <= 1)
        return seen->runs == 1 && seen->values.max > METER_STEADY_SHARE * beside_w &&
               fabs(remainder(seen->values.max, round_w)) > 1e-6;
    guint first = 0;
    for (guint end; (end = end_of_run(meter, first)) < meter->count; first = end)
        if (end - first > longest)
            return false;
    return seen->values.max > noise_share * beside_w && !is_jump(meter, first, 0);
}

/* A meter that froze before it could show how it behaves is judged by one beside it that keeps
 * moving. */
static guint longest_run_among(const GPtrArray *meters, const Behaviour *seen, guint index)
{
    const Meter *meter = meters->pdata[index];
    if (seen[index].runs >= LEAST_RUNS)
        return longest_sound_run(meter, &seen[index]);
    for (guint i = 0; i < meters->len; i++) {
        if (seen[i].runs < LEAST_RUNS ||
            (seen[index].runs > 1 && seen[i].usual_length > LEAST_RUNS))
            continue;
        guint longest =
            seen[index].runs == 1 ? LEAST_RUNS : longest_sound_run(meters->pdata[i], &seen[i]);
        if (meter->unit.is_energy ||
            (flickers(&seen[i]) &&
             has_stopped(meter, &seen[index], longest, spread_mean(&seen[i].values))))
            return longest;
    }
    return G_MAXUINT;
}

/* Whether it came to rest at reading `i` by creeping one way in its least steps, as noise does not.
 */
static bool has_settled(const Meter *meter, guint i)
{
    const int least_steps = 3;
    int crept = 0;
    for (int steps = 0; i > 0 && steps < least_steps; i--) {
        double change = meter->readings[i].value - meter->readings[i - 1].value;
        steps += change != 0;
        crept += fabs(change) < 1.5 * meter->resolution ? (change > 0) - (change < 0) : 0;
    }
    return !meter->unit.is_energy && ABS(crept) == least_steps;
}

/* A frozen meter leaves a hole, which is interpolated if it is within the gap that is allowed. */
static void find_freezes(Meter *meter, guint longest, MeterLog *log)
{
    MeterReading *all = meter->readings;
    guint count = meter->count;
    for (guint first = 0, end; first < count; first = end) {
        end = end_of_run(meter, first);
        if (end - first <= longest || all[first].value == 0 ||
            (end < count && has_settled(meter, first)))
            continue;
        if (end == count || !known(log->gap_s) ||
            all[end].unix_s - all[first].unix_s > log->gap_s) {
            add_outage(log, meter, OUTAGE_FROZEN, (Span){all[first].unix_s, all[end - 1].unix_s});
            continue;
        }
        for (guint i = first + 1; i < end; i++)
            all[i].value = meter_interpolate(&all[first], &all[end], all[i].unix_s);
    }
}

/* Some counters read 0 when they do not answer. */
static void drop_zero_counts(Meter *meter)
{
    MeterReading *all = meter->readings;
    guint kept = 0;
    for (guint i = 0; i < meter->count; i++)
        if (all[i].value != 0 || kept == 0 || all[kept - 1].value == 0)
            all[kept++] = all[i];
    meter->count = kept;
}

/* The worth of the readings' last digit, or a counter's least step if it moves less often than it
 * is read. */
static double resolution(const Meter *meter, const Behaviour *seen)
{
    if (meter->unit.is_energy ? seen->rises == 0 : seen->values.max == 0)
        return 0;
    if (meter->unit.is_energy && seen->usual_length > 1)
        return seen->least_change;
    const double finest = 0.005;
    double digit = meter->unit.scale;
    for (guint i = 0; i < meter->count; i++)
        while (digit > finest && fabs(remainder(meter->readings[i].value, digit)) > digit / 1000)
            digit /= 10;
    /* Round figures in a large unit, as "2 kW" throughout, are no sign of so coarse a meter. */
    return meter->unit.is_energy || seen->runs >= LEAST_RUNS ? digit : MIN(digit, 1);
}

/* Makes a counter rise throughout. What it counted in the step in which it went back is unknown. */
static void join_resets(Meter *meter, MeterLog *log)
{
    MeterReading *all = meter->readings;
    double offset_j = 0;
    for (guint i = 1; i < meter->count; i++) {
        if (all[i].value + offset_j < all[i - 1].value) {
            add_outage(log, meter, OUTAGE_RESET, (Span){all[i - 1].unix_s, all[i].unix_s});
            offset_j = all[i - 1].value - all[i].value;
        }
        all[i].value += offset_j;
    }
}

bool meter_log_is_hole(const MeterLog *log, double usual_step_s, double step_s)
{
    return known(log->gap_s) ? step_s > log->gap_s : !spacing_allows(usual_step_s, step_s, true);
}

static void find_silences(const Meter *meter, MeterLog *log)
{
    const MeterReading *all = meter->readings;
    guint count = meter->count;
    add_outage(log, meter, OUTAGE_SILENT, (Span){-INFINITY, count ? all[0].unix_s : INFINITY});
    if (count == 0)
        return;
    add_outage(log, meter, OUTAGE_SILENT, (Span){all[count - 1].unix_s, INFINITY});
    if (count == 1)
        return;
    g_autofree double *steps_s = g_new(double, count);
    for (guint i = 1; i < count; i++)
        steps_s[i - 1] = all[i].unix_s - all[i - 1].unix_s;
    double usual_s = spacing_estimate(steps_s, count - 1, NAN);
    for (guint i = 1; i < count; i++)
        if (meter_log_is_hole(log, usual_s, all[i].unix_s - all[i - 1].unix_s))
            add_outage(log, meter, OUTAGE_SILENT, (Span){all[i - 1].unix_s, all[i].unix_s});
}

static bool check_kind(const Meter *meter, const Behaviour *seen, const MeterLog *log,
                       GError **error)
{
    const guint least_rises = 20, least_falls = 3;
    if (log->assumes_watts && seen->rises >= least_rises * (seen->falls + 1) &&
        seen->rises > meter->count / 2)
        return error_fail(error,
                          "%s: %s keeps rising, as a counter of energy does; give its unit, as "
                          "in --meter-unit kWh",
                          log->name, meter->name);
    if (log->counts_energy && seen->falls >= least_falls && 4 * seen->falls > seen->rises)
        return error_fail(error,
                          "%s: %s often falls, so it is no running total of energy; name a column "
                          "of power or a counter with --meter-columns",
                          log->name, meter->name);
    return true;
}

bool meters_find_faults(const GPtrArray *meters, bool finds_silences, bool allows_steady,
                        MeterLog *log, GError **error)
{
    const double least_swing = 1.1;
    g_autofree Behaviour *seen = g_new(Behaviour, meters->len);
    for (guint i = 0; i < meters->len; i++) {
        if (log->counts_energy)
            drop_zero_counts(meters->pdata[i]);
        seen[i] = observe(meters->pdata[i]);
        if (!check_kind(meters->pdata[i], &seen[i], log, error))
            return false;
    }
    for (guint i = 0; i < meters->len; i++) {
        Meter *meter = meters->pdata[i];
        meter->resolution = resolution(meter, &seen[i]);
        meter->flickers = flickers(&seen[i]);
        meter->follows_load =
            seen[i].values.max > least_swing * seen[i].values.min + 2 * meter->resolution;
        log->resolution = hypot(log->resolution, meter->resolution);
        if (!allows_steady)
            find_freezes(meter, longest_run_among(meters, seen, i), log);
        if (log->counts_energy)
            join_resets(meter, log);
        if (finds_silences)
            find_silences(meter, log);
    }
    return true;
}
