/* The numbers and times in a sheet's cells. */
#include "tabular/number_text.h"
#include "tabular/table_reader_state.h"

static bool refuse(const TableReader *reader, size_t column, const char *cause, GError **error)
{
    Slice cell = table_reader_cell(reader, column);
    return table_reader_fail(reader, error, "%s '%.*s' %s",
                             table_reader_column_name(reader, column).text,
                             (int)MIN(cell.length, 60), cell.at, cause);
}

static bool shows_mark(const TableReader *ahead, void *mark)
{
    Number number;
    for (size_t i = 0; i < ahead->count; i++)
        if (ahead->columns[i].kind == CELL_NUMBER &&
            number_parse(table_reader_cell(ahead, i), 0, &number) && number.proves)
            return (*(char *)mark = number.proves) != 0;
    return false;
}

/* The decimal mark by which to read a number such as "1.234"; 0 if nothing tells. */
static char decide_decimal_mark(TableReader *reader, size_t column, char ambiguous)
{
    if (reader->columns[column].kind == CELL_WHOLE)
        return ambiguous == '.' && reader->database ? '.' : ' ';
    if (!reader->hints.decimal_mark && !reader->searched_for_mark) {
        reader->searched_for_mark = true;
        table_reader_look_ahead(reader, shows_mark, &reader->hints.decimal_mark);
    }
    /* Those who write decimal commas do not put commas between cells. */
    bool is_point = ambiguous == '.' && (reader->database || reader->separator == ',');
    return reader->hints.decimal_mark ?: is_point ? '.' : 0;
}

bool table_reader_number(TableReader *reader, size_t column, double *value, Slice *unit,
                         GError **error)
{
    *value = NAN;
    *unit = slice_of(reader->places[column].unit.text);
    if (number_is_missing(table_reader_cell(reader, column)))
        return true;
    Number number;
    if (!number_parse(table_reader_cell(reader, column), 0, &number))
        return refuse(reader, column, "is not a number", error);
    if (number.ambiguous) {
        /* A value that SQLite holds as a number is spelt by SQLite, not by the file's author. */
        bool is_native =
            reader->database &&
            sqlite3_column_type(reader->query, reader->places[column].cell) == SQLITE_FLOAT;
        char mark = is_native ? '.' : decide_decimal_mark(reader, column, number.ambiguous);
        if (!mark)
            return refuse(reader, column,
                          "may have decimals or thousands; say which mark is the decimal one with "
                          "--decimal point or comma",
                          error);
        number_parse(table_reader_cell(reader, column), mark, &number);
    } else if (!reader->hints.decimal_mark && reader->columns[column].kind == CELL_NUMBER) {
        reader->hints.decimal_mark = number.proves;
    }
    *value = number.value;
    *unit = number.unit.length > 0 ? number.unit : *unit;
    return true;
}

typedef struct {
    DateOrder order;
    double last_s[2]; /* the last date, read day first and month first */
} DateSearch;

/* A day above 12 tells the order, and so does a step from one date to the next day's. */
static bool shows_order(const TableReader *ahead, void *data)
{
    DateSearch *search = data;
    for (size_t i = 0; i < ahead->count && !search->order; i++) {
        Moment by[2];
        bool is_near[2];
        if (ahead->columns[i].kind != CELL_TIME ||
            !date_parse(table_reader_cell(ahead, i), DATE_DAY_FIRST, &by[0]) ||
            !date_parse(table_reader_cell(ahead, i), DATE_MONTH_FIRST, &by[1]) || !by[0].has_date)
            continue;
        for (int way = 0; way < 2; way++) {
            is_near[way] = fabs(by[way].wall_s - search->last_s[way]) <= SECONDS_PER_DAY;
            search->last_s[way] = by[way].wall_s;
        }
        if (is_near[0] != is_near[1])
            search->order = is_near[0] ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
        search->order = by[0].proves ?: search->order;
    }
    return search->order != DATE_ORDER_UNKNOWN;
}

static bool read_moment(TableReader *reader, size_t column, Moment *moment, GError **error)
{
    if (!date_parse(table_reader_cell(reader, column), reader->hints.date_order, moment))
        return refuse(reader, column,
                      "is not a time; write it like 2026-01-05T08:00:00Z, or as a Unix time",
                      error);
    reader->hints.date_order = reader->hints.date_order ?: moment->proves;
    if (!moment->ambiguous || reader->hints.date_order)
        return true;
    DateSearch search = {DATE_ORDER_UNKNOWN, {NAN, NAN}};
    table_reader_look_ahead(reader, shows_order, &search);
    if (!(reader->hints.date_order = search.order))
        return refuse(reader, column,
                      "may have its day or its month first; say which with --date-order dmy or mdy",
                      error);
    return date_parse(table_reader_cell(reader, column), search.order, moment);
}

/* The value of a number that is too small for a Unix time or a date such as 20260105; else NAN. */
static double small_count(Slice cell)
{
    Number number;
    bool is_number = cell.length > 0 && number_parse(cell, '.', &number) && number.unit.length == 0;
    return is_number && number.value >= 0 && number.value < 1e7 ? number.value : NAN;
}

/* A spreadsheet's day numbers have the time of day as their fraction. */
static bool shows_days(const TableReader *ahead, void *has_days)
{
    for (size_t i = 0; i < ahead->count; i++) {
        Moment moment;
        Slice cell = table_reader_cell(ahead, i);
        if (ahead->columns[i].kind == CELL_TIME && fmod(small_count(cell), 1) > 0 &&
            date_parse(cell, DATE_ORDER_UNKNOWN, &moment))
            return *(bool *)has_days = true;
    }
    return false;
}

/* Seconds on a clock of the file's own, such as those since a study began; else NAN. */
static double own_seconds(TableReader *reader, size_t column)
{
    double count = small_count(table_reader_cell(reader, column));
    if (known(count) && reader->counts == COUNTS_UNKNOWN) {
        bool has_days = false;
        table_reader_look_ahead(reader, shows_days, &has_days);
        reader->counts = has_days ? COUNTS_DAYS : COUNTS_SECONDS;
    }
    return reader->counts == COUNTS_SECONDS ? count : NAN;
}

bool table_reader_time(TableReader *reader, size_t column, size_t date_column, TableTime *time,
                       GError **error)
{
    *time = (TableTime){{NAN, NAN}, true, NAN};
    if (number_is_missing(table_reader_cell(reader, column)))
        return true;
    double own_s = own_seconds(reader, column);
    if (known(own_s)) {
        *time = (TableTime){{own_s, own_s}, true, 1};
        return true;
    }
    Moment moment, day;
    if (!read_moment(reader, column, &moment, error))
        return false;
    if (!moment.has_date) {
        if (table_reader_cell(reader, date_column).length == 0)
            return refuse(reader, column, "has no date", error);
        if (!read_moment(reader, date_column, &day, error))
            return false;
        if (!day.has_date || !known(day.wall_s))
            return refuse(reader, column, "has no date", error);
        moment.wall_s += day.wall_s;
    }
    if (!known(moment.wall_s) && moment.resolution_s > 60)
        return refuse(reader, column, "has been rounded; save the column with all its digits",
                      error);
    Slice unit = slice_of(reader->places[column].unit.text);
    if (!known(moment.unix_s) && (slice_is(unit, "utc") || slice_is(unit, "gmt")))
        moment.unix_s = moment.wall_s;
    *time = (TableTime){{moment.unix_s, moment.unix_s}, known(moment.unix_s), moment.resolution_s};
    if (!time->is_zoned)
        time->instants = zone_instants(reader->hints.zone, moment.wall_s);
    return known(time->instants.early_s) ||
           refuse(reader, column,
                  "is skipped when clocks go forward; name the file's own zone with --timezone",
                  error);
}
