/* Reads named columns from a table of an SQLite file, or from CSV as a spreadsheet saves it.
 *
 * In CSV it passes over titles, comments, empty rows, rows of units, repeated headers and labelled
 * totals. What "1,234" and "01/02/2026" mean is settled by the file's other rows, or is an error
 * that names the option to give. Columns are known by their place in the list that was asked for.
 */
#pragma once

#include "tabular/table_header.h"
#include "tabular/zone.h"

enum { SHEET_TITLE_LIMIT = 1000 };

/* What the user says where a file does not speak for itself. */
typedef struct {
    GTimeZone *zone; /* of times that name none */
    DateOrder date_order;
    char decimal_mark;
} SheetHints;

typedef struct Sheet Sheet;

/* `table` means nothing for CSV; NULL or "-" is a database's only table. `columns` and the zone
 * must outlive the sheet. */
Sheet *sheet_open(const char *path, const char *table, const SheetColumn *columns, size_t count,
                  const SheetHints *hints, GError **error);
void sheet_free(Sheet *sheet);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sheet, sheet_free)

/* False at the end, and on an error. */
bool sheet_next(Sheet *sheet, GError **error);

/* A failure whose message begins with the file and the line or row. Gives false. */
bool sheet_fail(const Sheet *sheet, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Empty if the column is not there. It lasts until the next row is read. */
Slice sheet_cell(const Sheet *sheet, size_t column);
char *sheet_text(const Sheet *sheet, size_t column);

/* A cell that says "no value" gives NAN. `unit` is the cell's, else the heading's, else empty. */
bool sheet_number(Sheet *sheet, size_t column, double *value, Slice *unit, GError **error);

typedef struct {
    Instants instants;   /* unknown if the cell says "no value" */
    bool is_zoned;       /* it did not take the hinted zone to read it */
    double resolution_s; /* 60 if there are no seconds */
} SheetTime;

/* `date_column` is where to find the date if the cell has none; it may be `column` itself. */
bool sheet_time(Sheet *sheet, size_t column, size_t date_column, SheetTime *time, GError **error);
