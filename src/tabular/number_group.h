/* Reads the short, plain numbers of a row several at once, where the processor can. */
#pragma once

#include "tabular/csv_reader.h"

enum { NUMBER_GROUP_SIZE = 8 };

/* Reads the cells at `places`, of which a negative one stands for an empty cell. Sets bit i of the
 * result if values[i] is what number_parse_plain gives, or NAN for an empty cell. It leaves out
 * cells of over eight bytes, those with a point unless `decimal_mark` is '.', and without AVX2 all.
 */
unsigned number_group_parse(const CsvRow *row, const int places[NUMBER_GROUP_SIZE],
                            char decimal_mark, double values[NUMBER_GROUP_SIZE]);
