#include "logs/meter_series.h"

void meter_free(void *data)
{
    Meter *meter = data;
    if (!meter)
        return;
    g_free(meter->readings);
    g_free(meter->name);
    g_free(meter->owner);
    g_free(meter);
}

void meter_add_reading(Meter *meter, MeterReading reading)
{
    /* Doubling would waste hundreds of megabytes on the longest logs. */
    if (meter->count == meter->room) {
        meter->room += meter->room / 8 + 64;
        meter->readings = g_renew(MeterReading, meter->readings, meter->room);
    }
    meter->readings[meter->count++] = reading;
}

static int earlier_first(const void *left, const void *right)
{
    double a = ((const MeterReading *)left)->unix_s, b = ((const MeterReading *)right)->unix_s;
    return (a > b) - (a < b);
}

static void put_in_order(Meter *meter)
{
    bool is_sorted = true;
    for (guint i = 1; is_sorted && i < meter->count; i++)
        is_sorted = meter->readings[i - 1].unix_s <= meter->readings[i].unix_s;
    if (!is_sorted)
        qsort(meter->readings, meter->count, sizeof *meter->readings, earlier_first);
    MeterReading *all = meter->readings;
    guint kept = 0;
    for (guint i = 0; i < meter->count; i++) {
        if (kept == 0 || all[i].unix_s > all[kept - 1].unix_s)
            all[kept++] = all[i];
        else if (all[i].value != all[kept - 1].value)
            all[kept - 1].value = NAN;
    }
    meter->count = kept;
}

double meter_interpolate(const MeterReading *from, const MeterReading *to, double unix_s)
{
    return from->value +
           (to->value - from->value) * (unix_s - from->unix_s) / (to->unix_s - from->unix_s);
}

/* Adds the meter to each sample. One that it has no reading for gets a negative value. */
static void add_meter(const Meter *meter, bool interpolates, GArray *samples)
{
    const MeterReading *all = meter->readings;
    guint next = 0, count = meter->count;
    for (guint i = 0; i < samples->len; i++) {
        MeterSample *sample = &g_array_index(samples, MeterSample, i);
        while (next < count && all[next].unix_s < sample->unix_s)
            next++;
        if (next < count && all[next].unix_s == sample->unix_s) {
            sample->value += all[next].value;
            sample->zeros += all[next].value == 0;
        } else if (interpolates && next > 0 && next < count) {
            sample->value += meter_interpolate(&all[next - 1], &all[next], sample->unix_s);
            sample->zeros += all[next - 1].value == 0 || all[next].value == 0;
        } else {
            sample->value = -INFINITY;
        }
    }
}

static void drop_empty_samples(MeterLog *log)
{
    MeterSample *all = (MeterSample *)log->samples->data;
    guint kept = 0;
    for (guint i = 0; i < log->samples->len; i++)
        if (!is_below(all[i].value, 0) && (all[i].value != 0 || log->counts_energy))
            all[kept++] = all[i];
    g_array_set_size(log->samples, kept);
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
            (!last || (all[i].zeros > last->zeros && all[i].value < least_share * last->value));
        if (!is_dead)
            all[kept++] = all[i];
    }
    g_array_set_size(samples, kept);
}

bool meters_add_up(bool is_long, bool allows_steady, MeterLog *log, GError **error)
{
    const GPtrArray *meters = log->meters;
    bool interpolates = is_long || log->counts_energy;
    for (guint i = 0; i < meters->len; i++)
        put_in_order(meters->pdata[i]);
    if (!meters_find_faults(meters, interpolates, allows_steady, log, error))
        return false;
    const Meter *most_frequent = meters->pdata[0];
    for (guint i = 1; i < meters->len; i++)
        if (((const Meter *)meters->pdata[i])->count > most_frequent->count)
            most_frequent = meters->pdata[i];
    g_array_set_size(log->samples, most_frequent->count);
    for (guint i = 0; i < most_frequent->count; i++)
        g_array_index(log->samples, MeterSample, i) =
            (MeterSample){.unix_s = most_frequent->readings[i].unix_s};
    for (guint i = 0; i < meters->len; i++)
        add_meter(meters->pdata[i], interpolates, log->samples);
    drop_empty_samples(log);
    if (!log->counts_energy)
        drop_dead_readings(log->samples);
    return true;
}
