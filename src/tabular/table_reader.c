#include "tabular/table_reader_state.h"

static const char SEPARATORS[] = ",;\t|";

bool sheet_fail(const Sheet *sheet, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *cause = g_strdup_vprintf(format, args);
    va_end(args);
    return error_fail(error, "%s%s%" G_GUINT64_FORMAT ": %s", sheet->name,
                      sheet->database ? ", row " : ":", sheet->row_number, cause);
}

Label sheet_column_name(const Sheet *sheet, size_t column)
{
    const char *names = sheet->columns[column].names;
    return units_label("%.*s", (int)strcspn(names, "|"), names);
}

/* Takes the row for the header, and gives the count of needed columns that it lacks. */
static size_t place_columns(Sheet *sheet)
{
    size_t lacking = 0;
    for (size_t i = 0; i < sheet->count; i++) {
        sheet->places[i] = sheet_header_find(&sheet->columns[i], sheet->row.cell, sheet->row.count);
        lacking += sheet->places[i].cell < 0 && !sheet->columns[i].optional;
    }
    sheet->width = sheet->row.count;
    return lacking;
}

static bool check_columns(const Sheet *sheet, GError **error)
{
    g_autoptr(GString) found = g_string_new("");
    for (size_t i = 0; i < sheet->row.count; i++)
        g_string_append_printf(found, "%s%.*s", i ? ", " : "", (int)sheet->row.cell[i].length,
                               sheet->row.cell[i].at);
    for (size_t i = 0; i < sheet->count; i++) {
        const SheetPlace *place = &sheet->places[i];
        if (place->is_twice || (place->cell < 0 && !sheet->columns[i].optional))
            return error_fail(error, "%s has %s column '%s'; its headings are: %.300s", sheet->name,
                              place->is_twice ? "more than one" : "no",
                              sheet_column_name(sheet, i).text, found->str);
        for (size_t j = 0; j < i && !sheet->columns[i].optional; j++)
            if (sheet->places[j].cell == place->cell && !sheet->columns[j].optional)
                return error_fail(error, "%s: the column '%s' is asked for twice", sheet->name,
                                  sheet_column_name(sheet, i).text);
    }
    return true;
}

static bool open_table(Sheet *sheet, const char *path, const char *table, GError **error)
{
    table = g_strcmp0(table, "-") ? table : NULL;
    sheet->name = table ? g_strdup_printf("%s, table %s", path, table) : g_strdup(path);
    if (!(sheet->database = database_open(path, error)) ||
        !(sheet->query = database_select(sheet->database, "*", table, error)))
        return false;
    sheet->row.count = MIN((size_t)sqlite3_column_count(sheet->query), CSV_CELL_LIMIT);
    for (size_t i = 0; i < sheet->row.count; i++)
        sheet->row.cell[i] = slice_of(sqlite3_column_name(sheet->query, (int)i));
    place_columns(sheet);
    return check_columns(sheet, error);
}

static bool open_text(Sheet *sheet, const char *path, GError **error)
{
    sheet->name = g_strdup(csv_reader_name(path));
    if (!(sheet->reader = csv_reader_open(path, error)))
        return false;
    g_autoptr(GError) nearest = NULL;
    GError *failure = NULL;
    size_t fewest = G_MAXSIZE, widest = 0;
    for (CsvLine line; csv_reader_next(sheet->reader, &line, &failure);) {
        for (const char *separator = SEPARATORS; *separator; separator++) {
            csv_split(&line, sheet->separator = *separator, &sheet->row);
            size_t lacking = place_columns(sheet);
            if (lacking == 0)
                return check_columns(sheet, error);
            if (lacking < fewest || (lacking == fewest && sheet->width > widest)) {
                fewest = lacking;
                widest = sheet->width;
                g_clear_error(&nearest);
                check_columns(sheet, &nearest);
            }
        }
        if (line.number > SHEET_TITLE_LIMIT)
            break;
    }
    if (!failure && !nearest)
        return error_fail(error, "%s is empty", sheet->name);
    g_propagate_error(error, failure ?: g_steal_pointer(&nearest));
    return false;
}

Sheet *sheet_open(const char *path, const char *table, const SheetColumn *columns, size_t count,
                  const SheetHints *hints, GError **error)
{
    g_autoptr(Sheet) sheet = g_new0(Sheet, 1);
    sheet->columns = columns;
    sheet->places = g_new0(SheetPlace, count);
    sheet->count = count;
    sheet->hints = *hints;
    bool is_open = database_is_at(path) ? open_table(sheet, path, table, error)
                                        : open_text(sheet, path, error);
    return is_open ? g_steal_pointer(&sheet) : NULL;
}

void sheet_free(Sheet *sheet)
{
    sqlite3_finalize(sheet->query);
    g_clear_pointer(&sheet->database, database_free);
    g_clear_pointer(&sheet->reader, csv_reader_free);
    g_free(sheet->places);
    g_free(sheet->name);
    g_free(sheet);
}

Slice sheet_cell(const Sheet *sheet, size_t column)
{
    int cell = sheet->places[column].cell;
    return cell >= 0 && (size_t)cell < sheet->row.count ? sheet->row.cell[cell] : SLICE_EMPTY;
}

char *sheet_text(const Sheet *sheet, size_t column)
{
    Slice cell = sheet_cell(sheet, column);
    return sheet->database ? g_strndup(cell.at, cell.length) : csv_text(cell);
}

static bool next_in_table(Sheet *sheet, GError **error)
{
    int status = sqlite3_step(sheet->query);
    if (status != SQLITE_ROW)
        return status != SQLITE_DONE && database_fail(sheet->database, error);
    sheet->row_number++;
    for (size_t i = 0; i < sheet->count; i++) {
        int cell = sheet->places[i].cell;
        if (cell < 0)
            continue;
        const char *text = (const char *)sqlite3_column_text(sheet->query, cell) ?: "";
        sheet->row.cell[cell] = slice_trimmed(text, text + strlen(text));
    }
    return true;
}

/* Whether the row is empty, a remark or a total. */
static bool is_aside(const CsvRow *row)
{
    static const char *const LABELS[] = {"total",   "totals", "subtotal", "grand total", "sum",
                                         "average", "mean",   "min",      "max",         NULL};
    Slice first = SLICE_EMPTY;
    size_t filled = 0;
    for (size_t i = 0; i < row->count && filled < 2; i++)
        if (row->cell[i].length > 0 && filled++ == 0)
            first = row->cell[i];
    if (filled == 0 || (*first.at == '#' && slice_end(first)[-1] != '!'))
        return true;
    first.length -= slice_end(first)[-1] == ':';
    return !g_ascii_isdigit(*first.at) && (filled == 1 || slice_is_any(first, LABELS));
}

static bool has_figure(const Sheet *sheet)
{
    for (size_t i = 0; i < sheet->count; i++) {
        Slice cell = sheet_cell(sheet, i);
        for (size_t j = 0; sheet->columns[i].kind != SHEET_TEXT && j < cell.length; j++)
            if (g_ascii_isdigit(cell.at[j]))
                return true;
    }
    return false;
}

/* Whether the row is a header again, or has no figure where one belongs, as a row of units has
 * none. The places and units that it gives hold from here on. */
static bool take_heading(Sheet *sheet)
{
    bool is_header = true;
    for (size_t i = 0; is_header && i < sheet->count; i++) {
        const SheetColumn *column = &sheet->columns[i];
        Slice cell = sheet_cell(sheet, i);
        bool is_figure = cell.length > 0 && g_ascii_isdigit(*cell.at) && column->kind == SHEET_TIME;
        is_header =
            column->optional ||
            (!is_figure && sheet_header_find(column, sheet->row.cell, sheet->row.count).cell >= 0);
    }
    if (is_header) {
        place_columns(sheet);
        return true;
    }
    if (has_figure(sheet))
        return false;
    for (size_t i = 0; i < sheet->count; i++)
        sheet_header_take_unit(sheet_cell(sheet, i), &sheet->places[i]);
    return true;
}

static bool next_in_text(Sheet *sheet, GError **error)
{
    CsvLine line;
    do {
        if (!csv_reader_next(sheet->reader, &line, error))
            return false;
        sheet->row_number = line.number;
        csv_split(&line, sheet->separator, &sheet->row);
    } while (is_aside(&sheet->row) || take_heading(sheet));
    if (sheet->row.fault == CSV_OPEN_QUOTE)
        return sheet_fail(sheet, error, "a quote is not closed; a cell must end on its own line");
    for (size_t i = sheet->width; i < sheet->row.count; i++)
        if (sheet->row.cell[i].length > 0)
            return sheet_fail(sheet, error,
                              "the row has more cells than the header; quote any that hold a '%c'",
                              sheet->separator);
    return true;
}

bool sheet_next(Sheet *sheet, GError **error)
{
    return sheet->database ? next_in_table(sheet, error) : next_in_text(sheet, error);
}

void sheet_look_ahead(Sheet *sheet, bool (*look)(const Sheet *ahead, void *data), void *data)
{
    Sheet ahead = *sheet;
    g_autofree SheetPlace *places = g_new0(SheetPlace, sheet->count);
    memcpy(places, sheet->places, sheet->count * sizeof *places);
    g_autoptr(CsvReader) reader = sheet->reader ? csv_reader_look_ahead(sheet->reader) : NULL;
    g_autoptr(sqlite3_stmt) query = NULL;
    if (sheet->database)
        sqlite3_prepare_v2(sheet->database->db, sqlite3_sql(sheet->query), -1, &query, NULL);
    ahead.places = places;
    ahead.reader = reader;
    ahead.query = query;
    while (sheet_next(&ahead, NULL) && !look(&ahead, data))
        continue;
    /* Looking into a pipe moves the text that the cells point to. */
    if (sheet->reader) {
        csv_reader_repeat(sheet->reader);
        next_in_text(sheet, NULL);
    }
}
