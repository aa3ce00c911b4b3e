/* Columns of a fixed width, as sacct prints them: a ruler of dashes under the header shows where
 * each begins. */
#pragma once

#include "tabular/csv_reader.h"

/* Where each run of dashes begins, as size_t. NULL unless the line has several, and only blanks
 * besides. */
GArray *table_ruler_parse(Slice line);

/* False if some text lies across two columns. */
bool table_ruler_split(const GArray *ruler, Slice line, CsvRow *row);
