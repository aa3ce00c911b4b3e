/* What sheet.c, which finds cells, shares with sheet_value.c, which reads them. */
#pragma once

#include "tabular/csv_reader.h"
#include "tabular/database.h"
#include "tabular/table_reader.h"

struct Sheet {
    char *name;
    const SheetColumn *columns;
    SheetPlace *places;
    size_t count;
    SheetHints hints;
    bool searched_for_mark;
    enum { COUNTS_UNKNOWN, COUNTS_SECONDS, COUNTS_DAYS } counts; /* what small times count */
    guint64 row_number;
    CsvRow row;

    Database *database; /* NULL for CSV */
    sqlite3_stmt *query;

    CsvReader *reader;
    char separator;
    size_t width;
};

/* Shows `look` each row from the current one on, until it gives true. The sheet stays where it is.
 */
void sheet_look_ahead(Sheet *sheet, bool (*look)(const Sheet *ahead, void *data), void *data);

/* The first name of a column, for messages. */
Label sheet_column_name(const Sheet *sheet, size_t column);
