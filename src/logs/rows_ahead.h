/* Shares the parsing of a long log with the thread that reads it ahead. That thread parses the
 * lines of its piece, with a copy of the parser, until the piece is wanted. Such a row is used only
 * if the parser itself would have made the same, so results do not depend on how far the thread
 * got. */
#pragma once

#include "logs/log_cells.h"

typedef struct RowsAhead RowsAhead;

/* `parser` must outlive it, and it must outlive `csv`. Lines are parsed ahead only while
 * `*is_wanted`. */
RowsAhead *rows_ahead_new(CsvReader *csv, LogCells *parser, const bool *is_wanted);
void rows_ahead_free(RowsAhead *ahead);

/* If the line was parsed ahead and is good, does what csv_split and log_cells_parse would have,
 * except that it sets only the last of the cells. */
bool rows_ahead_take(RowsAhead *ahead, const CsvLine *line, CsvRow *cells, LogRow *row);
