/* Reads named columns from a table of an SQLite file, from CSV as a spreadsheet saves it, or from
 * text whose header is underlined with dashes.
 *
 * In CSV it skips titles, comments, empty rows, rows of units, repeated headers and labelled
 * totals. What "1,234" and "01/02/2026" mean is settled by the file's other rows, or is an error
 * that names the option to give. Columns are known by their place in the list that was asked for.
 */
#pragma once

#include "base/slice.h"
#include "base/units.h"
#include "tabular/date_text.h"

typedef enum {
    CELL_TEXT,
    CELL_WHOLE, /* so "1,410" and "1.410" have thousands marks */
    CELL_NUMBER,
    CELL_TIME,
} CellKind;

typedef struct {
    const char *names; /* with bars between them, the preferred one first; NULL for none */
    CellKind kind;
    bool optional;
    /* A table may come in several layouts, numbered from 1. The first whose columns are all there
     * is read. A column of layout 0 is in every one. */
    int layout;
    int any_of;      /* one will do of the columns that have the same number here, unless it is 0 */
    const char *fix; /* what the user can do if it is not there, or NULL */
} TableField;

/* The user's options for what a file leaves ambiguous. */
typedef struct {
    GTimeZone *zone; /* of times that name none */
    DateOrder date_order;
    char decimal_mark;
} TableHints;

typedef struct TableReader TableReader;

/* `table` means nothing for CSV; NULL or "-" is a database's only table. `columns` and the zone
 * must outlive the reader. */
TableReader *table_reader_open(const char *path, const char *table, const TableField *columns,
                               size_t count, const TableHints *hints, GError **error);
void table_reader_free(TableReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableReader, table_reader_free)

/* Looks in the header again, after the caller has changed the names in `columns`. No row may have
 * been read. */
bool table_reader_find_again(TableReader *reader, GError **error);

/* NULL if the column is not there. */
const char *table_reader_heading(const TableReader *reader, size_t column);

/* Adds a copy of the heading of each column that is not read. */
void table_reader_list_unused(const TableReader *reader, GPtrArray *headings);

/* False at the end, and on an error. */
bool table_reader_next(TableReader *reader, GError **error);

/* A failure whose message begins with the file and the line or row. Returns false. */
bool table_reader_fail(const TableReader *reader, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Empty if the column is not there. It lasts until the next row is read. */
Slice table_reader_cell(const TableReader *reader, size_t column);
char *table_reader_text(const TableReader *reader, size_t column);

/* A cell that says "no value" gives NAN. `unit` is the cell's, else the heading's, else empty. */
bool table_reader_number(TableReader *reader, size_t column, double *value, Slice *unit,
                         GError **error);

typedef struct {
    Instants instants;   /* unknown if the cell says "no value" */
    bool is_zoned;       /* the hinted zone was not needed to read it */
    double resolution_s; /* 60 if there are no seconds */
} TableTime;

/* `date_column` is where to find the date if the cell has none; it may be `column` itself. */
bool table_reader_time(TableReader *reader, size_t column, size_t date_column, TableTime *time,
                       GError **error);
