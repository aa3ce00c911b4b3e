/* Reads a meter log's rows into a series for each meter. */
#include "logs/meter_log.h"

#include "logs/meter_series.h"
#include "tabular/csv_reader.h"

enum { ROW_LIMIT = 10000000, READING_LIMIT = 25000000, NAME_LIMIT = 10000 };

enum { WIDE = 1, LONG, SINGLE }; /* a column for each meter; a row for each; one meter */

/* The columns from NAME to PART together tell a long log's meters apart. */
enum { TIME, DATE, NAME, PLACE, DEVICE, SENSOR, PART, UNIT, LONG_VALUE, SINGLE_VALUE, FIRST_METER };

static const double MOST_W = 1e11, MOST_J = 1e20;

typedef struct {
    MeterLog *log;
    const MeterLogQuery *query;
    TableReader *table;
    Span wanted;
    GPtrArray *meters;   /* of Meter, as they come in the file */
    GHashTable *by_name; /* the same, for a log with a row for each meter */
    GString *key;        /* into that */
    guint rows, readings;
} Reader;

static Meter *add_meter(Reader *reader, const char *name)
{
    Meter *meter = g_new(Meter, 1);
    *meter = (Meter){.name = g_strdup(name), .is_read = true, .unit.scale = NAN, .last_s = NAN};
    g_ptr_array_add(reader->meters, meter);
    return meter;
}

static bool read_value(Reader *reader, Meter *meter, size_t column, double unix_s, GError **error)
{
    MeterReading reading = {.unix_s = unix_s};
    Slice text;
    if (!table_reader_number(reader->table, column, &reading.value, &text, error))
        return false;
    if (table_reader_cell(reader->table, UNIT).length > 0)
        text = table_reader_cell(reader->table, UNIT);
    MeterUnit given = reader->query->unit, stated = meter_unit_parse(text);
    bool differs = stated.scale != given.scale || stated.is_energy != given.is_energy;
    if (known(given.scale) ? known(stated.scale) && differs
                           : text.length > 0 && !known(stated.scale))
        return table_reader_fail(reader->table, error, "%s is in '%.*s', which is not %s",
                                 meter->name, (int)MIN(text.length, 40), text.at,
                                 known(given.scale)
                                     ? "what --meter-unit says"
                                     : "one of " METER_UNIT_NAMES "; name other meters with "
                                       "--meter-columns, or the unit with --meter-unit");
    if (!known(reading.value))
        return true;
    MeterUnit unit = known(given.scale) ? given : stated;
    if (!known(unit.scale)) {
        reader->log->assumes_watts = true;
        unit = (MeterUnit){1, false};
    }
    if (!known(meter->unit.scale))
        meter->unit = unit;
    if (unit.is_energy != meter->unit.is_energy)
        return table_reader_fail(reader->table, error, "%s has both power and energy; keep one",
                                 meter->name);
    reading.value *= unit.scale;
    /* Meters write -1, 9.9E37 and the like when they have no reading. */
    if (reading.value < 0 || reading.value > (unit.is_energy ? MOST_J : MOST_W))
        return true;
    if (reader->readings++ == READING_LIMIT)
        return table_reader_fail(reader->table, error,
                                 "there are more readings than the limit of %d", READING_LIMIT);
    meter_add_reading(meter, reading);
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

/* The row's names from column NAME up to `last`, as "rack 1/pdu A". */
static char *join_row_names(const Reader *reader, size_t last)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (size_t column = NAME; column <= last; column++) {
        g_autofree char *name = table_reader_text(reader->table, column);
        if (*name && !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
            g_ptr_array_add(names, g_steal_pointer(&name));
    }
    g_ptr_array_add(names, NULL);
    return g_strjoinv("/", (char **)names->pdata);
}

/* The meter whose row this is, in a long log. What one device reads in watts, in kWh and in volts
 * are three meters. */
static Meter *find_meter(Reader *reader, GError **error)
{
    GString *key = g_string_truncate(reader->key, 0);
    for (size_t column = NAME; column <= PART; column++) {
        Slice cell = table_reader_cell(reader->table, column);
        g_string_append_c(g_string_append_len(key, cell.at, (gssize)cell.length), '\n');
    }
    Slice text = table_reader_cell(reader->table, UNIT);
    MeterUnit unit = meter_unit_parse(text);
    bool is_usable = text.length == 0 || known(unit.scale);
    if (unit.is_energy || !is_usable)
        g_string_append_len(key, text.at, (gssize)text.length);
    Meter *meter = g_hash_table_lookup(reader->by_name, g_string_ascii_down(key)->str);
    if (meter)
        return meter;
    if (reader->meters->len == NAME_LIMIT) {
        table_reader_fail(reader->table, error, "there are more meters than the limit of %d",
                          NAME_LIMIT);
        return NULL;
    }
    g_autofree char *name = join_row_names(reader, PART);
    g_autofree char *label =
        unit.is_energy || !is_usable
            ? g_strdup_printf("%s (%.*s)", name, (int)MIN(text.length, 40), text.at)
            : g_strdup(*name ? name : "(no name)");
    meter = add_meter(reader, label);
    meter->name_length = strlen(name);
    meter->owner = join_row_names(reader, DEVICE);
    meter->is_read = is_usable && meter_is_wanted(meter, reader->query);
    g_hash_table_insert(reader->by_name, g_strdup(key->str), meter);
    return meter;
}

static bool read_row(Reader *reader, int layout, GError **error)
{
    MeterLog *log = reader->log;
    TableTime time;
    if (!table_reader_time(reader->table, TIME, DATE, &time, error))
        return false;
    if (!known(time.instants.early_s))
        return true;
    Meter *meter = layout == LONG ? find_meter(reader, error) : reader->meters->pdata[0];
    if (!meter)
        return false;
    double unix_s = follow_rows(time.instants, meter->last_s, meter->is_descending);
    if (unix_s != meter->last_s)
        meter->is_descending = unix_s < meter->last_s;
    meter->last_s = unix_s;
    log->assumes_zone |= !time.is_zoned;
    log->whole = (Span){min_known(log->whole.from_s, unix_s), max_known(log->whole.to_s, unix_s)};
    if (!meter->is_read || unix_s < reader->wanted.from_s - SECONDS_PER_DAY ||
        unix_s > reader->wanted.to_s + SECONDS_PER_DAY)
        return true;
    if (reader->rows++ == ROW_LIMIT)
        return table_reader_fail(reader->table, error,
                                 "there are more samples than the limit of %d", ROW_LIMIT);
    if (layout != WIDE)
        return read_value(reader, meter, layout == LONG ? LONG_VALUE : SINGLE_VALUE, unix_s, error);
    for (guint i = 0; i < reader->meters->len; i++)
        if (!read_value(reader, reader->meters->pdata[i], FIRST_METER + i, unix_s, error))
            return false;
    return true;
}

static bool read_meters(Reader *reader, GError **error)
{
    MeterLog *log = reader->log;
    const MeterLogQuery *query = reader->query;
    const char *single = table_reader_heading(reader->table, SINGLE_VALUE);
    int layout = single ? SINGLE : table_reader_heading(reader->table, LONG_VALUE) ? LONG : WIDE;
    if (layout != LONG)
        table_reader_list_unused(reader->table, log->left_out);
    /* One of the other columns may tell several meters apart. */
    if (single && (query->names_meters || (log->left_out->len > 0 && !query->has_one_meter))) {
        g_autofree char *others = meter_names_join(log->left_out);
        return error_fail(error,
                          "%s: name the columns of its meters with --meter-columns, or the column "
                          "of their names with --meter-name; its columns are: %s%s%s",
                          log->name, single, *others ? ", " : "", others);
    }
    if (single)
        add_meter(reader, single);
    for (size_t i = 0; layout == WIDE && query->columns[i]; i++)
        add_meter(reader, table_reader_heading(reader->table, FIRST_METER + i));

    GError *failure = NULL;
    while (table_reader_next(reader->table, &failure) && read_row(reader, layout, &failure))
        continue;
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    if (!known(log->whole.from_s))
        return error_fail(error, "%s has no samples", log->name);
    return meters_choose(reader->meters, layout == LONG, query, log, error) &&
           meters_add_up(layout == LONG, query->allows_steady, log, error);
}

/* Returns their count. */
static size_t list_columns(const MeterLogQuery *query, TableField *columns)
{
    static const char *const NAMES[] = {
        [PLACE] = "rack|rack_name|rack_id|cabinet|location|host|hostname|node",
        [DEVICE] = "meter|meter_name|meter_id|pdu|pdu_name|pdu_id|device|device_name|name|source",
        [SENSOR] = "sensor|sensor_name|metric|measurement|quantity",
        [PART] = "outlet|phase|feed|circuit|channel|bank"};
    /* If there are no columns of meters to look for, the other layouts move up. */
    int as_long = LONG - query->names_value, as_single = SINGLE - query->names_value;
    columns[TIME] = (TableField){.names = query->time_column,
                                 .kind = CELL_TIME,
                                 .fix = "name the column of times with --meter-time"};
    columns[DATE] = (TableField){.names = "date", .kind = CELL_TIME, .optional = true};
    columns[NAME] = (TableField){
        .names = query->name_column, .optional = !query->name_column, .layout = as_long};
    for (size_t i = PLACE; i <= PART; i++)
        columns[i] = (TableField){.names = NAMES[i],
                                  .optional = query->name_column != NULL,
                                  .layout = as_long,
                                  .any_of = 1};
    columns[UNIT] = (TableField){.names = "unit|units", .optional = true, .layout = as_long};
    columns[LONG_VALUE] =
        (TableField){.names = query->value_column, .kind = CELL_NUMBER, .layout = as_long};
    columns[SINGLE_VALUE] = columns[LONG_VALUE];
    columns[SINGLE_VALUE].layout = query->name_column ? -1 : as_single;
    size_t count = FIRST_METER;
    for (char **name = query->columns; !query->names_value && *name; name++)
        columns[count++] = (TableField){
            .names = *name,
            .kind = CELL_NUMBER,
            .layout = WIDE,
            .fix = "name its meters with --meter-columns or, if each has rows of its own, the "
                   "columns with --meter-name and --meter-value"};
    return count;
}

MeterLog *meter_log_open(const char *path, const MeterLogQuery *query, Span wanted, GError **error)
{
    TableField columns[FIRST_METER + METER_LOG_COLUMN_LIMIT];
    size_t count = list_columns(query, columns);
    g_autoptr(TableReader) table =
        table_reader_open(path, query->table, columns, count, &query->hints, error);
    if (!table)
        return NULL;
    g_autoptr(MeterLog) log = g_new(MeterLog, 1);
    *log = (MeterLog){
        .name = g_strdup(csv_reader_name(path)),
        .added = g_ptr_array_new_with_free_func(g_free),
        .left_out = g_ptr_array_new_with_free_func(g_free),
        .meters = g_ptr_array_new_with_free_func(meter_free),
        .outages = g_array_new(FALSE, FALSE, sizeof(MeterOutage)),
        .samples = g_array_new(FALSE, FALSE, sizeof(MeterSample)),
        .whole = {NAN, NAN},
        .gap_s = query->gap_s,
        .zone = g_time_zone_ref(query->hints.zone),
    };
    g_autoptr(GPtrArray) meters = g_ptr_array_new_with_free_func(meter_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) key = g_string_new("");
    Reader reader = {log, query, table, wanted, meters, by_name, key, 0, 0};
    return read_meters(&reader, error) ? g_steal_pointer(&log) : NULL;
}

void meter_log_free(MeterLog *log)
{
    g_time_zone_unref(log->zone);
    g_ptr_array_unref(log->added);
    g_ptr_array_unref(log->left_out);
    g_ptr_array_unref(log->meters);
    g_array_unref(log->outages);
    g_array_unref(log->samples);
    g_free(log->name);
    g_free(log);
}

char *meter_log_describe(const MeterLog *log)
{
    g_autofree char *added = meter_names_join(log->added),
                    *left_out = meter_names_join(log->left_out);
    return g_strdup_printf("Meters added: %s. Left out: %s.", added, *left_out ? left_out : "none");
}
