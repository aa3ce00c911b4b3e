#include "logs/meter_log.h"

#include "logs/log_query.h"
#include "logs/timeline.h"
#include "optimize/stats.h"
#include "tabular/csv_reader.h"

enum { METER_LOG_COLUMN_LIMIT = 256, METER_LOG_SAMPLE_LIMIT = 10000000 };

enum { TIME, DATE, FIRST_METER };
static const double MOST_W = 1e11;

static double watts_per(Slice unit)
{
    if (slice_is_any(unit, (const char *[]){"w", "watt", "watts", NULL}))
        return 1;
    if (slice_is(unit, "kw"))
        return 1e3;
    /* Letter case is all that tells these two apart. */
    return slice_equal(unit, slice_of("MW")) ? 1e6 : slice_equal(unit, slice_of("mW")) ? 1e-3 : NAN;
}

bool meter_log_query_parse(const MeterLogOptions *options, MeterLogQuery *query, GError **error)
{
    *query = (MeterLogQuery){
        .table = options->table,
        .time_column = options->time_column ?: "timestamp|datetime|time|unix_time|epoch|date",
        .columns = g_strsplit(options->columns ?: METER_LOG_DEFAULT_COLUMNS, ",", -1),
        .watts_per_unit = options->unit ? watts_per(slice_of(options->unit)) : NAN,
        .gap_s = NAN,
    };
    guint count = g_strv_length(query->columns);
    if (count == 0 || count > METER_LOG_COLUMN_LIMIT)
        return error_usage(error, "--meter-columns takes from 1 to %d names, with commas between",
                           METER_LOG_COLUMN_LIMIT);
    for (guint i = 0; i < count; i++)
        if (!*g_strstrip(query->columns[i]))
            return error_usage(error, "--meter-columns: '%s' has an empty name", options->columns);
    if (options->unit && !known(query->watts_per_unit))
        return error_usage(error, "--meter-unit: '%s' is not one of mW, W, kW, MW", options->unit);
    LogOptions spelling = {.date_order = options->date_order, .decimal = options->decimal};
    LogQuery parsed;
    if (!units_parse_duration("--meter-gap", options->gap, &query->gap_s, error) ||
        !log_query_parse(&spelling, &parsed, error))
        return false;
    query->hints = (TableHints){zone_new("--timezone", options->timezone, error),
                                parsed.hints.date_order, parsed.hints.decimal_mark};
    return query->hints.zone != NULL;
}

void meter_log_query_clear(MeterLogQuery *query)
{
    g_clear_pointer(&query->columns, g_strfreev);
    g_clear_pointer(&query->hints.zone, g_time_zone_unref);
}

static bool read_power(MeterLog *log, TableReader *reader, const MeterLogQuery *query,
                       MeterSample *sample, GError **error)
{
    for (size_t i = 0; query->columns[i]; i++) {
        double value, given = query->watts_per_unit;
        Slice unit;
        if (!table_reader_number(reader, FIRST_METER + i, &value, &unit, error))
            return false;
        double stated = watts_per(unit);
        if (known(given) ? known(stated) && stated != given : unit.length > 0 && !known(stated))
            return table_reader_fail(reader, error, "%s is in '%.*s', which is not %s",
                                     query->columns[i], (int)MIN(unit.length, 40), unit.at,
                                     known(given)
                                         ? "what --meter-unit says"
                                         : "mW, W, kW or MW; name a column of power with "
                                           "--meter-columns, or its unit with --meter-unit");
        log->assumes_watts |= !known(given) && !known(stated);
        double watts = value * (known(given) ? given : known(stated) ? stated : 1);
        /* Meters write -1, 9.9E37 and the like when they have no reading. */
        sample->power_w += watts >= 0 && watts <= MOST_W ? watts : NAN;
        sample->zeros += value == 0;
    }
    return true;
}

/* When clocks go back, a wall time has two instants. Picks the one that continues the order of the
 * rows. */
static double follow_rows(Instants instants, double last_s, bool is_descending)
{
    /* The second row may be the first to show the direction. */
    if (is_descending || last_s > instants.late_s)
        return instants.late_s < last_s ? instants.late_s : instants.early_s;
    return instants.early_s <= last_s ? instants.late_s : instants.early_s;
}

static bool read_samples(MeterLog *log, TableReader *reader, const MeterLogQuery *query,
                         Span wanted, GError **error)
{
    GError *failure = NULL;
    double last_s = NAN;
    bool is_descending = false;
    for (TableTime time; table_reader_next(reader, &failure) &&
                         table_reader_time(reader, TIME, DATE, &time, &failure);) {
        MeterSample sample = {.unix_s = follow_rows(time.instants, last_s, is_descending)};
        if (!known(sample.unix_s))
            continue;
        is_descending = sample.unix_s == last_s ? is_descending : sample.unix_s < last_s;
        last_s = sample.unix_s;
        log->assumes_zone |= !time.is_zoned;
        log->whole =
            (Span){min_known(log->whole.from_s, last_s), max_known(log->whole.to_s, last_s)};
        if (last_s < wanted.from_s - SECONDS_PER_DAY || last_s > wanted.to_s + SECONDS_PER_DAY)
            continue;
        if (!read_power(log, reader, query, &sample, error))
            return false;
        if (log->samples->len == METER_LOG_SAMPLE_LIMIT)
            return table_reader_fail(reader, error, "there are more samples than the limit of %d",
                                     METER_LOG_SAMPLE_LIMIT);
        if (sample.power_w > 0)
            g_array_append_val(log->samples, sample);
    }
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    if (!known(last_s))
        return error_fail(error, "%s has no samples", log->name);
    return true;
}

static int earlier_first(const void *left, const void *right)
{
    double a = ((const MeterSample *)left)->unix_s, b = ((const MeterSample *)right)->unix_s;
    return (a > b) - (a < b);
}

static void put_in_order(GArray *samples)
{
    g_array_sort(samples, earlier_first);
    MeterSample *all = (MeterSample *)samples->data;
    guint kept = 0;
    for (guint i = 0; i < samples->len; i++) {
        if (kept == 0 || all[i].unix_s > all[kept - 1].unix_s)
            all[kept++] = all[i];
        else if (all[i].power_w != all[kept - 1].power_w)
            all[kept - 1].power_w = NAN;
    }
    g_array_set_size(samples, kept);
}

/* How many meters read 0 at most times, as those of unused feeds do. */
static guint usual_zeros(const GArray *samples)
{
    guint counts[METER_LOG_COLUMN_LIMIT + 1] = {0}, usual = 0;
    for (guint i = 0; i < samples->len; i++) {
        guint zeros = g_array_index(samples, MeterSample, i).zeros;
        if (++counts[zeros] > counts[usual])
            usual = zeros;
    }
    return usual;
}

/* Some meters write 0 when they have no reading, which would pass for a saving. A feed that really
 * fails passes its load to the others, so the sum stays about the same. */
static void drop_dead_readings(GArray *samples)
{
    const double least_share = 0.95;
    MeterSample *all = (MeterSample *)samples->data;
    guint usual = usual_zeros(samples), kept = 0;
    for (guint i = 0; i < samples->len; i++) {
        const MeterSample *last = kept ? &all[kept - 1] : NULL;
        bool is_dead =
            all[i].zeros > usual &&
            (!last || (all[i].zeros > last->zeros && all[i].power_w < least_share * last->power_w));
        if (!is_dead)
            all[kept++] = all[i];
    }
    g_array_set_size(samples, kept);
}

/* A column that rises at most samples and never falls is an energy counter, not power. */
static bool looks_like_a_counter(const GArray *samples)
{
    const guint least_rises = 20;
    const MeterSample *all = (const MeterSample *)samples->data;
    guint rises = 0;
    for (guint i = 1; i < samples->len; i++) {
        if (all[i].power_w < all[i - 1].power_w)
            return false;
        rises += all[i].power_w > all[i - 1].power_w;
    }
    return rises >= least_rises && rises > samples->len / 2;
}

MeterLog *meter_log_open(const char *path, const MeterLogQuery *query, Span wanted, GError **error)
{
    TableField columns[FIRST_METER + METER_LOG_COLUMN_LIMIT] = {
        [TIME] = {query->time_column, CELL_TIME, false}, [DATE] = {"date", CELL_TIME, true}};
    size_t count = FIRST_METER;
    for (char **name = query->columns; *name; name++)
        columns[count++] = (TableField){*name, CELL_NUMBER, false};
    g_autoptr(TableReader) reader =
        table_reader_open(path, query->table, columns, count, &query->hints, error);
    if (!reader)
        return NULL;
    g_autoptr(MeterLog) log = g_new(MeterLog, 1);
    *log = (MeterLog){
        .name = g_strdup(csv_reader_name(path)),
        .samples = g_array_new(FALSE, FALSE, sizeof(MeterSample)),
        .whole = {NAN, NAN},
        .gap_s = query->gap_s,
        .zone = g_time_zone_ref(query->hints.zone),
    };
    if (!read_samples(log, reader, query, wanted, error))
        return NULL;
    put_in_order(log->samples);
    drop_dead_readings(log->samples);
    if (log->assumes_watts && looks_like_a_counter(log->samples)) {
        error_set(error, ERROR_FAILED,
                  "%s only ever rises, as a counter of energy does; name columns of power with "
                  "--meter-columns, or give --meter-unit if these are",
                  log->name);
        return NULL;
    }
    return g_steal_pointer(&log);
}

void meter_log_free(MeterLog *log)
{
    g_time_zone_unref(log->zone);
    g_array_unref(log->samples);
    g_free(log->name);
    g_free(log);
}

/* What a meter log says about one window of time. */

/* Samples on each side of a window that also count towards the usual step. Without them, a hole
 * that fills the window would look usual. */
enum { NEIGHBOURS = 9 };

static const MeterSample *sample_at(const MeterLog *log, guint index)
{
    return &g_array_index(log->samples, MeterSample, index);
}

static guint count_before(const MeterLog *log, double unix_s)
{
    guint low = 0, high = log->samples->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (sample_at(log, middle)->unix_s < unix_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static double usual_step_s(const MeterLog *log, guint first, guint last)
{
    first -= MIN(first, NEIGHBOURS);
    last = MIN(last + NEIGHBOURS, log->samples->len - 1);
    g_autofree double *steps_s = g_new(double, last - first + 1);
    for (guint i = first; i < last; i++)
        steps_s[i - first] = sample_at(log, i + 1)->unix_s - sample_at(log, i)->unix_s;
    return spacing_estimate(steps_s, last - first, NAN);
}

static double median_w(const MeterSample *samples, guint count)
{
    g_autofree double *watts = g_new(double, count);
    for (guint i = 0; i < count; i++)
        watts[i] = samples[i].power_w;
    return stats_median(watts, count);
}

static bool add_step(const MeterLog *log, const MeterSample *from, Span window, MeterWindow *result,
                     GError **error)
{
    const MeterSample *to = from + 1;
    double step_s = to->unix_s - from->unix_s;
    if (!known(from->power_w + to->power_w))
        return error_fail(error,
                          "%s has different readings for %s; give each time one row, with its "
                          "seconds and a column for each meter",
                          log->name,
                          zone_label(log->zone, (known(to->power_w) ? from : to)->unix_s).text);
    if (known(log->gap_s) ? step_s > log->gap_s
                          : !spacing_allows(result->usual_step_s, step_s, true))
        return error_fail(error,
                          "%s has a hole of %s after %s; if its samples may be that far apart, "
                          "allow it with --meter-gap",
                          log->name, units_duration(step_s).text,
                          zone_label(log->zone, from->unix_s).text);
    double start_s = MAX(from->unix_s, window.from_s) - from->unix_s;
    double end_s = MIN(to->unix_s, window.to_s) - from->unix_s;
    double slope = (to->power_w - from->power_w) / step_s;
    result->energy_j += (from->power_w + slope * (start_s + end_s) / 2) * (end_s - start_s);
    result->longest_step_s = MAX(result->longest_step_s, step_s);
    return true;
}

static bool fail_to_cover(const MeterLog *log, Span window, const char *cause, GError **error)
{
    return error_fail(
        error, "%s %s from %s to %s; its rows run from %s to %s%s", log->name, cause,
        zone_label(log->zone, window.from_s).text, zone_label(log->zone, window.to_s).text,
        zone_label(log->zone, log->whole.from_s).text, zone_label(log->zone, log->whole.to_s).text,
        log->assumes_zone ? ", unless --timezone says otherwise" : "");
}

bool meter_log_window(const MeterLog *log, Span window, MeterWindow *result, GError **error)
{
    guint inside = count_before(log, window.from_s);
    guint beyond = count_before(log, nextafter(window.to_s, INFINITY));
    *result = (MeterWindow){.samples = beyond - inside};
    if (inside >= beyond)
        return fail_to_cover(log, window, "has no sample", error);
    bool cuts_start = sample_at(log, inside)->unix_s > window.from_s;
    bool cuts_end = sample_at(log, beyond - 1)->unix_s < window.to_s;
    if ((cuts_start && inside == 0) || (cuts_end && beyond == log->samples->len))
        return fail_to_cover(log, window, "covers only part of the time", error);

    guint first = inside - cuts_start, last = beyond - 1 + cuts_end;
    if (first == last)
        return fail_to_cover(log, window, "has no energy to give for the instant", error);
    result->usual_step_s = usual_step_s(log, first, last);
    for (guint i = first; i < last; i++)
        if (!add_step(log, sample_at(log, i), window, result, error))
            return false;
    result->mean_w = result->energy_j / (window.to_s - window.from_s);
    result->median_w = median_w(sample_at(log, inside), result->samples);
    return true;
}
