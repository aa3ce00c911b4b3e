/* Which of a log's meters are added up. */
#include "logs/meter_series.h"

char *meter_names_join(const GPtrArray *names)
{
    const guint most = 12;
    GString *text = g_string_new("");
    for (guint i = 0; i < MIN(names->len, most); i++)
        g_string_append_printf(text, "%s%.60s", i ? ", " : "", (const char *)names->pdata[i]);
    if (names->len > most)
        g_string_append_printf(text, " and %u more", names->len - most);
    return g_string_free(text, FALSE);
}

/* Its letters and digits in lower case. Numbers are kept apart, so "1-11" is not "11-1". */
static char *plain_name(const char *name)
{
    GString *plain = g_string_new("");
    for (const char *at = name; *at; at++) {
        bool follows_number = plain->len > 0 && g_ascii_isdigit(plain->str[plain->len - 1]);
        if (g_ascii_isdigit(*at) && follows_number && !g_ascii_isdigit(at[-1]))
            g_string_append_c(plain, '.');
        if (g_ascii_isalnum(*at) || (guchar)*at >= 0x80)
            g_string_append_c(plain, g_ascii_tolower(*at));
    }
    return g_string_free(plain, FALSE);
}

static bool is_same_name(const char *a, const char *b)
{
    g_autofree char *first = plain_name(a), *second = plain_name(b);
    return g_str_equal(first, second);
}

static bool has_full_name(const Meter *meter, const char *wanted)
{
    g_autofree char *name = g_strndup(meter->name, meter->name_length);
    return is_same_name(wanted, name) || is_same_name(wanted, meter->name);
}

/* A rack's or a device's name stands for all its meters. */
static bool has_name(const Meter *meter, const char *wanted)
{
    g_autofree char *name = g_strndup(meter->name, meter->name_length);
    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    bool has_it = has_full_name(meter, wanted) || is_same_name(wanted, meter->owner);
    for (char **part = parts; *part && !has_it; part++)
        has_it = is_same_name(wanted, *part);
    return has_it;
}

static bool is_among(const Meter *meter, char **names, bool (*is)(const Meter *, const char *))
{
    while (*names && !is(meter, *names))
        names++;
    return *names != NULL;
}

/* Whether its name says that it is a total of others, or measures something else. */
static bool is_no_part(const Meter *meter)
{
    static const char *const WORDS[] = {
        "total",       "totals",   "subtotal", "sum",      "all",   "voltage",
        "volts",       "current",  "amps",     "apparent", "temp",  "frequency",
        "temperature", "humidity", "factor",   "reactive", "peak",  "max",
        "maximum",     "min",      "minimum",  "limit",    "cap",   "threshold",
        "rated",       "capacity", "headroom", "rpm",      "speed", "percent",
        "pct",         "kva",      "kvar",     "pf",       "hz",    NULL};
    g_autofree char *name = g_strndup(meter->name, meter->name_length);
    g_auto(GStrv) words = g_strsplit_set(name, " /_-.:()[]", -1);
    for (char **word = words; *word; word++)
        if (slice_is_any(slice_of(*word), WORDS))
            return true;
    return !*name;
}

bool meter_is_wanted(const Meter *meter, const MeterLogQuery *query)
{
    if (!query->names_meters)
        return !is_no_part(meter);
    return is_among(meter, query->columns, is_no_part(meter) ? has_full_name : has_name);
}

/* The first of the names that no meter has, or NULL. */
static const char *find_missing(const GPtrArray *meters, char **names)
{
    for (; *names; names++) {
        bool is_there = false;
        for (guint i = 0; i < meters->len && !is_there; i++) {
            const Meter *meter = meters->pdata[i];
            is_there = meter->is_read && has_name(meter, *names);
        }
        if (!is_there)
            return *names;
    }
    return NULL;
}

/* Whether it is the counter of a device that also gives its power. */
static bool repeats_power(const GPtrArray *meters, const Meter *meter)
{
    for (guint i = 0; meter->unit.is_energy && i < meters->len; i++) {
        const Meter *other = meters->pdata[i];
        if (other->count > 0 && !other->unit.is_energy && g_str_equal(other->owner, meter->owner))
            return true;
    }
    return false;
}

/* Its mean power, or what it counted. */
static double size_of(const Meter *meter)
{
    if (meter->count == 0)
        return 0;
    if (meter->unit.is_energy)
        return fabs(meter->readings[meter->count - 1].value - meter->readings[0].value);
    double sum = 0;
    for (guint i = 0; i < meter->count; i++)
        sum += meter->readings[i].value;
    return sum / meter->count;
}

/* A meter that reads as much as the others together, in the whole log or on its own device. */
static const Meter *find_total(const GPtrArray *meters)
{
    const double tolerance = 0.02;
    g_autofree double *sizes = g_new(double, meters->len);
    for (guint i = 0; i < meters->len; i++)
        sizes[i] = size_of(meters->pdata[i]);
    for (guint i = 0; i < 2 * meters->len; i++) {
        const Meter *meter = meters->pdata[i / 2];
        double rest = 0, size = sizes[i / 2];
        guint parts = 0;
        for (guint j = 0; j < meters->len; j++) {
            const Meter *other = meters->pdata[j];
            if (other == meter || (i % 2 && !g_str_equal(other->owner, meter->owner)))
                continue;
            rest += sizes[j];
            parts += sizes[j] > 2 * tolerance * size;
        }
        /* Two feeds of one rack carry the same load. */
        if (parts != 1 && fabs(rest - size) < tolerance * size)
            return meter;
    }
    return NULL;
}

static bool is_called_power(const Meter *meter)
{
    g_autofree char *name = plain_name(meter->name);
    return g_str_has_suffix(name, "power") || g_str_has_suffix(name, "watts");
}

/* Where no unit is given and some sensors are called power, another may measure anything. */
static const Meter *find_odd_meter(const GPtrArray *meters)
{
    const Meter *power = NULL, *other = NULL;
    for (guint i = meters->len; i-- > 0;)
        *(is_called_power(meters->pdata[i]) ? &power : &other) = meters->pdata[i];
    return power ? other : NULL;
}

static bool check_choice(const GPtrArray *added, bool is_guess, MeterLog *log, GError **error)
{
    if (added->len > METER_LOG_COLUMN_LIMIT)
        return error_fail(error,
                          "%s has more meters than the limit of %d; name some with --meter-columns",
                          log->name, METER_LOG_COLUMN_LIMIT);
    const Meter *power = NULL, *energy = NULL;
    for (guint i = 0; i < added->len; i++) {
        const Meter *meter = added->pdata[i];
        if (known(meter->unit.scale))
            *(meter->unit.is_energy ? &energy : &power) = meter;
    }
    if (power && energy)
        return error_fail(
            error, "%s: %s is power and %s is energy; name meters of one kind with --meter-columns",
            log->name, power->name, energy->name);
    log->counts_energy = energy != NULL;
    const Meter *total = is_guess ? find_total(added) : NULL;
    const Meter *odd = is_guess && log->assumes_watts ? find_odd_meter(added) : NULL;
    if (!total && !odd)
        return true;
    g_autofree char *names = meter_names_join(log->added);
    return error_fail(error, "%s: %s %s; name those to add up with --meter-columns, out of %s",
                      log->name, (total ?: odd)->name,
                      total ? "reads as much as other meters together, and may contain them"
                            : "has no unit and, unlike other meters, is not called power",
                      names);
}

bool meters_choose(GPtrArray *meters, bool is_long, const MeterLogQuery *query, MeterLog *log,
                   GError **error)
{
    const char *missing = is_long ? find_missing(meters, query->columns) : NULL;
    bool takes_all = !is_long || (missing && !query->names_meters);
    g_autoptr(GPtrArray) added = g_ptr_array_new();
    g_autoptr(GPtrArray) all_names = g_ptr_array_new();
    for (guint i = 0; i < meters->len; i++) {
        Meter *meter = meters->pdata[i];
        bool is_added = meter->is_read &&
                        (takes_all || is_among(meter, query->columns, has_name)) &&
                        !(is_long && repeats_power(meters, meter));
        g_ptr_array_add(all_names, meter->name);
        g_ptr_array_add(is_added ? log->added : log->left_out, g_strdup(meter->name));
        if (is_added)
            g_ptr_array_add(added, meter);
    }
    if (added->len == 0 || (missing && query->names_meters)) {
        g_autofree char *names = meter_names_join(all_names);
        return error_fail(error, "%s has no meter '%s'; choose with --meter-columns from: %s",
                          log->name, missing ?: *query->columns, names);
    }
    bool is_guess = false;
    for (guint i = 0; is_long && i < added->len; i++)
        is_guess |= !is_among(added->pdata[i], query->columns, has_full_name);
    for (guint i = 0; i < meters->len && log->meters->len < added->len; i++)
        if (meters->pdata[i] == added->pdata[log->meters->len])
            g_ptr_array_add(log->meters, g_steal_pointer(&meters->pdata[i]));
    return check_choice(added, is_guess, log, error);
}
