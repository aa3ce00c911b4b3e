#include "tabular/table_reader_state.h"

static const char SEPARATORS[] = ",;\t|";

bool table_reader_fail(const TableReader *reader, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *cause = g_strdup_vprintf(format, args);
    va_end(args);
    return error_fail(error, "%s%s%" G_GUINT64_FORMAT ": %s", reader->name,
                      reader->database ? ", row " : ":", reader->row_number, cause);
}

Label table_reader_column_name(const TableReader *reader, size_t column)
{
    const char *names = reader->columns[column].names;
    return units_label("%.*s", (int)strcspn(names, "|"), names);
}

/* Takes the row for the header, and gives the count of needed columns that it lacks. */
static size_t place_columns(TableReader *reader)
{
    size_t lacking = 0;
    for (size_t i = 0; i < reader->count; i++) {
        reader->places[i] = find_column(&reader->columns[i], reader->row.cell, reader->row.count);
        lacking += reader->places[i].cell < 0 && !reader->columns[i].optional;
    }
    reader->width = reader->row.count;
    return lacking;
}

static bool check_columns(const TableReader *reader, GError **error)
{
    g_autoptr(GString) found = g_string_new("");
    for (size_t i = 0; i < reader->row.count; i++)
        g_string_append_printf(found, "%s%.*s", i ? ", " : "", (int)reader->row.cell[i].length,
                               reader->row.cell[i].at);
    for (size_t i = 0; i < reader->count; i++) {
        const ColumnPosition *place = &reader->places[i];
        if (place->is_twice || (place->cell < 0 && !reader->columns[i].optional))
            return error_fail(error, "%s has %s column '%s'; its headings are: %.300s",
                              reader->name, place->is_twice ? "more than one" : "no",
                              table_reader_column_name(reader, i).text, found->str);
        for (size_t j = 0; j < i && !reader->columns[i].optional; j++)
            if (reader->places[j].cell == place->cell && !reader->columns[j].optional)
                return error_fail(error, "%s: the column '%s' is asked for twice", reader->name,
                                  table_reader_column_name(reader, i).text);
    }
    return true;
}

static bool open_table(TableReader *reader, const char *path, const char *table, GError **error)
{
    table = g_strcmp0(table, "-") ? table : NULL;
    reader->name = table ? g_strdup_printf("%s, table %s", path, table) : g_strdup(path);
    if (!(reader->database = database_open(path, error)) ||
        !(reader->query = database_select(reader->database, "*", table, error)))
        return false;
    reader->row.count = MIN((size_t)sqlite3_column_count(reader->query), CSV_CELL_LIMIT);
    for (size_t i = 0; i < reader->row.count; i++)
        reader->row.cell[i] = slice_of(sqlite3_column_name(reader->query, (int)i));
    place_columns(reader);
    return check_columns(reader, error);
}

static bool open_text(TableReader *reader, const char *path, GError **error)
{
    reader->name = g_strdup(csv_reader_name(path));
    if (!(reader->csv = csv_reader_open(path, error)))
        return false;
    g_autoptr(GError) nearest = NULL;
    GError *failure = NULL;
    size_t fewest = G_MAXSIZE, widest = 0;
    for (CsvLine line; csv_reader_next(reader->csv, &line, &failure);) {
        for (const char *separator = SEPARATORS; *separator; separator++) {
            csv_split(&line, reader->separator = *separator, &reader->row);
            size_t lacking = place_columns(reader);
            if (lacking == 0)
                return check_columns(reader, error);
            if (lacking < fewest || (lacking == fewest && reader->width > widest)) {
                fewest = lacking;
                widest = reader->width;
                g_clear_error(&nearest);
                check_columns(reader, &nearest);
            }
        }
        if (line.number > MOST_TITLE_LINES)
            break;
    }
    if (!failure && !nearest)
        return error_fail(error, "%s is empty", reader->name);
    g_propagate_error(error, failure ?: g_steal_pointer(&nearest));
    return false;
}

TableReader *table_reader_open(const char *path, const char *table, const TableField *columns,
                               size_t count, const TableHints *hints, GError **error)
{
    g_autoptr(TableReader) reader = g_new0(TableReader, 1);
    reader->columns = columns;
    reader->places = g_new0(ColumnPosition, count);
    reader->count = count;
    reader->hints = *hints;
    bool is_open = database_is_at(path) ? open_table(reader, path, table, error)
                                        : open_text(reader, path, error);
    return is_open ? g_steal_pointer(&reader) : NULL;
}

void table_reader_free(TableReader *reader)
{
    sqlite3_finalize(reader->query);
    g_clear_pointer(&reader->database, database_free);
    g_clear_pointer(&reader->csv, csv_reader_free);
    g_free(reader->places);
    g_free(reader->name);
    g_free(reader);
}

Slice table_reader_cell(const TableReader *reader, size_t column)
{
    int cell = reader->places[column].cell;
    return cell >= 0 && (size_t)cell < reader->row.count ? reader->row.cell[cell] : SLICE_EMPTY;
}

char *table_reader_text(const TableReader *reader, size_t column)
{
    Slice cell = table_reader_cell(reader, column);
    return reader->database ? g_strndup(cell.at, cell.length) : csv_text(cell);
}

static bool next_in_table(TableReader *reader, GError **error)
{
    int status = sqlite3_step(reader->query);
    if (status != SQLITE_ROW)
        return status != SQLITE_DONE && database_fail(reader->database, error);
    reader->row_number++;
    for (size_t i = 0; i < reader->count; i++) {
        int cell = reader->places[i].cell;
        if (cell < 0)
            continue;
        const char *text = (const char *)sqlite3_column_text(reader->query, cell) ?: "";
        reader->row.cell[cell] = slice_trimmed(text, text + strlen(text));
    }
    return true;
}

/* Whether the row is empty, a remark or a total. */
static bool is_comment_or_total(const CsvRow *row)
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

static bool has_number(const TableReader *reader)
{
    for (size_t i = 0; i < reader->count; i++) {
        Slice cell = table_reader_cell(reader, i);
        for (size_t j = 0; reader->columns[i].kind != CELL_TEXT && j < cell.length; j++)
            if (g_ascii_isdigit(cell.at[j]))
                return true;
    }
    return false;
}

/* Whether the row is a header again, or has no figure where one belongs, as a row of units has
 * none. The places and units that it gives hold from here on. */
static bool take_heading(TableReader *reader)
{
    bool is_header = true;
    for (size_t i = 0; is_header && i < reader->count; i++) {
        const TableField *column = &reader->columns[i];
        Slice cell = table_reader_cell(reader, i);
        bool is_figure = cell.length > 0 && g_ascii_isdigit(*cell.at) && column->kind == CELL_TIME;
        is_header =
            column->optional ||
            (!is_figure && find_column(column, reader->row.cell, reader->row.count).cell >= 0);
    }
    if (is_header) {
        place_columns(reader);
        return true;
    }
    if (has_number(reader))
        return false;
    for (size_t i = 0; i < reader->count; i++)
        take_unit(table_reader_cell(reader, i), &reader->places[i]);
    return true;
}

static bool next_in_text(TableReader *reader, GError **error)
{
    CsvLine line;
    do {
        if (!csv_reader_next(reader->csv, &line, error))
            return false;
        reader->row_number = line.number;
        csv_split(&line, reader->separator, &reader->row);
    } while (is_comment_or_total(&reader->row) || take_heading(reader));
    if (reader->row.fault == CSV_OPEN_QUOTE)
        return table_reader_fail(reader, error,
                                 "a quote is not closed; a cell must end on its own line");
    for (size_t i = reader->width; i < reader->row.count; i++)
        if (reader->row.cell[i].length > 0)
            return table_reader_fail(
                reader, error, "the row has more cells than the header; quote any that hold a '%c'",
                reader->separator);
    return true;
}

bool table_reader_next(TableReader *reader, GError **error)
{
    return reader->database ? next_in_table(reader, error) : next_in_text(reader, error);
}

void table_reader_look_ahead(TableReader *reader,
                             bool (*look)(const TableReader *ahead, void *data), void *data)
{
    TableReader ahead = *reader;
    g_autofree ColumnPosition *places = g_new0(ColumnPosition, reader->count);
    memcpy(places, reader->places, reader->count * sizeof *places);
    g_autoptr(CsvReader) csv = reader->csv ? csv_reader_look_ahead(reader->csv) : NULL;
    g_autoptr(sqlite3_stmt) query = NULL;
    if (reader->database)
        sqlite3_prepare_v2(reader->database->db, sqlite3_sql(reader->query), -1, &query, NULL);
    ahead.places = places;
    ahead.csv = csv;
    ahead.query = query;
    while (table_reader_next(&ahead, NULL) && !look(&ahead, data))
        continue;
    /* Looking into a pipe moves the text that the cells point to. */
    if (reader->csv) {
        csv_reader_repeat(reader->csv);
        next_in_text(reader, NULL);
    }
}
