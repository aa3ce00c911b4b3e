/* What sheet.c, which finds cells, shares with table_reader_value.c, which reads them. */
#pragma once

#include "tabular/csv_reader.h"
#include "tabular/database.h"
#include "tabular/table_reader.h"

struct TableReader {
    char *name;
    const TableField *columns;
    ColumnPosition *places;
    size_t count;
    TableHints hints;
    bool searched_for_mark;
    enum { COUNTS_UNKNOWN, COUNTS_SECONDS, COUNTS_DAYS } counts; /* what small times count */
    guint64 row_number;
    CsvRow row;

    Database *database; /* NULL for CSV */
    sqlite3_stmt *query;

    CsvReader *csv;
    char separator;
    size_t width;
};

/* Shows `look` each row from the current one on, until it gives true. The sheet stays where it is.
 */
void table_reader_look_ahead(TableReader *reader,
                             bool (*look)(const TableReader *ahead, void *data), void *data);

/* The first name of a column, for messages. */
Label table_reader_column_name(const TableReader *reader, size_t column);
