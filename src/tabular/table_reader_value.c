/* The numbers and times in a sheet's cells. */
#include "tabular/number_text.h"
#include "tabular/table_reader_state.h"

static bool refuse(const Sheet *sheet, size_t column, const char *cause, GError **error)
{
    Slice cell = sheet_cell(sheet, column);
    return sheet_fail(sheet, error, "%s '%.*s' %s", sheet_column_name(sheet, column).text,
                      (int)MIN(cell.length, 60), cell.at, cause);
}

static bool shows_mark(const Sheet *ahead, void *mark)
{
    Number number;
    for (size_t i = 0; i < ahead->count; i++)
        if (ahead->columns[i].kind == SHEET_NUMBER &&
            number_parse(sheet_cell(ahead, i), 0, &number) && number.proves)
            return (*(char *)mark = number.proves) != 0;
    return false;
}

/* The decimal mark by which to read a number such as "1.234"; 0 if nothing tells. */
static char settle_mark(Sheet *sheet, size_t column, char doubtful)
{
    if (sheet->columns[column].kind == SHEET_WHOLE)
        return doubtful == '.' && sheet->database ? '.' : ' ';
    if (!sheet->hints.decimal_mark && !sheet->searched_for_mark) {
        sheet->searched_for_mark = true;
        sheet_look_ahead(sheet, shows_mark, &sheet->hints.decimal_mark);
    }
    /* Those who write decimal commas do not put commas between cells. */
    bool is_point = doubtful == '.' && (sheet->database || sheet->separator == ',');
    return sheet->hints.decimal_mark ?: is_point ? '.' : 0;
}

bool sheet_number(Sheet *sheet, size_t column, double *value, Slice *unit, GError **error)
{
    *value = NAN;
    *unit = slice_of(sheet->places[column].unit.text);
    if (number_is_missing(sheet_cell(sheet, column)))
        return true;
    Number number;
    if (!number_parse(sheet_cell(sheet, column), 0, &number))
        return refuse(sheet, column, "is not a number", error);
    if (number.doubtful) {
        /* A value that SQLite holds as a number is spelt by SQLite, not by the file's author. */
        bool is_native =
            sheet->database &&
            sqlite3_column_type(sheet->query, sheet->places[column].cell) == SQLITE_FLOAT;
        char mark = is_native ? '.' : settle_mark(sheet, column, number.doubtful);
        if (!mark)
            return refuse(sheet, column,
                          "may have decimals or thousands; say which mark is the decimal one with "
                          "--decimal point or comma",
                          error);
        number_parse(sheet_cell(sheet, column), mark, &number);
    } else if (!sheet->hints.decimal_mark && sheet->columns[column].kind == SHEET_NUMBER) {
        sheet->hints.decimal_mark = number.proves;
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
static bool shows_order(const Sheet *ahead, void *data)
{
    DateSearch *search = data;
    for (size_t i = 0; i < ahead->count && !search->order; i++) {
        Moment by[2];
        bool is_near[2];
        if (ahead->columns[i].kind != SHEET_TIME ||
            !date_parse(sheet_cell(ahead, i), DATE_DAY_FIRST, &by[0]) ||
            !date_parse(sheet_cell(ahead, i), DATE_MONTH_FIRST, &by[1]) || !by[0].has_date)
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

static bool read_moment(Sheet *sheet, size_t column, Moment *moment, GError **error)
{
    if (!date_parse(sheet_cell(sheet, column), sheet->hints.date_order, moment))
        return refuse(sheet, column,
                      "is not a time; write it like 2026-01-05T08:00:00Z, or as a Unix time",
                      error);
    sheet->hints.date_order = sheet->hints.date_order ?: moment->proves;
    if (!moment->doubtful || sheet->hints.date_order)
        return true;
    DateSearch search = {DATE_ORDER_UNKNOWN, {NAN, NAN}};
    sheet_look_ahead(sheet, shows_order, &search);
    if (!(sheet->hints.date_order = search.order))
        return refuse(sheet, column,
                      "may have its day or its month first; say which with --date-order dmy or mdy",
                      error);
    return date_parse(sheet_cell(sheet, column), search.order, moment);
}

/* The value of a number that is too small for a Unix time or a date such as 20260105; else NAN. */
static double small_count(Slice cell)
{
    Number number;
    bool is_number = cell.length > 0 && number_parse(cell, '.', &number) && number.unit.length == 0;
    return is_number && number.value >= 0 && number.value < 1e7 ? number.value : NAN;
}

/* A spreadsheet's day numbers have the time of day as their fraction. */
static bool shows_days(const Sheet *ahead, void *has_days)
{
    for (size_t i = 0; i < ahead->count; i++) {
        Moment moment;
        Slice cell = sheet_cell(ahead, i);
        if (ahead->columns[i].kind == SHEET_TIME && fmod(small_count(cell), 1) > 0 &&
            date_parse(cell, DATE_ORDER_UNKNOWN, &moment))
            return *(bool *)has_days = true;
    }
    return false;
}

/* Seconds on a clock of the file's own, such as those since a study began; else NAN. */
static double own_seconds(Sheet *sheet, size_t column)
{
    double count = small_count(sheet_cell(sheet, column));
    if (known(count) && sheet->counts == COUNTS_UNKNOWN) {
        bool has_days = false;
        sheet_look_ahead(sheet, shows_days, &has_days);
        sheet->counts = has_days ? COUNTS_DAYS : COUNTS_SECONDS;
    }
    return sheet->counts == COUNTS_SECONDS ? count : NAN;
}

bool sheet_time(Sheet *sheet, size_t column, size_t date_column, SheetTime *time, GError **error)
{
    *time = (SheetTime){{NAN, NAN}, true, NAN};
    if (number_is_missing(sheet_cell(sheet, column)))
        return true;
    double own_s = own_seconds(sheet, column);
    if (known(own_s)) {
        *time = (SheetTime){{own_s, own_s}, true, 1};
        return true;
    }
    Moment moment, day;
    if (!read_moment(sheet, column, &moment, error))
        return false;
    if (!moment.has_date) {
        if (sheet_cell(sheet, date_column).length == 0)
            return refuse(sheet, column, "has no date", error);
        if (!read_moment(sheet, date_column, &day, error))
            return false;
        if (!day.has_date || !known(day.wall_s))
            return refuse(sheet, column, "has no date", error);
        moment.wall_s += day.wall_s;
    }
    if (!known(moment.wall_s) && moment.resolution_s > 60)
        return refuse(sheet, column, "has been rounded; save the column with all its digits",
                      error);
    Slice unit = slice_of(sheet->places[column].unit.text);
    if (!known(moment.unix_s) && (slice_is(unit, "utc") || slice_is(unit, "gmt")))
        moment.unix_s = moment.wall_s;
    *time = (SheetTime){{moment.unix_s, moment.unix_s}, known(moment.unix_s), moment.resolution_s};
    if (!time->is_zoned)
        time->instants = zone_instants(sheet->hints.zone, moment.wall_s);
    return known(time->instants.early_s) ||
           refuse(sheet, column,
                  "is skipped when clocks go forward; name the file's own zone with --timezone",
                  error);
}
