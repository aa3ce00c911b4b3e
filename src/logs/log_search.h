/* Looks further down a log for a row that settles "1,234" or "01/02/2026". The line that was read
 * last must be split again afterwards, so these take its cells as room to work in. */
#pragma once

#include "logs/log_cells.h"

/* '.', ',' or 0 if no number in the log shows it. */
char log_search_decimal_mark(CsvReader *reader, const LogLayout *layout, CsvRow *cells);

/* Known from a day above 12, or from a recording that runs through midnight. `last_wall_s`
 * is the time of the row before, or NAN. */
DateOrder log_search_date_order(CsvReader *reader, const LogLayout *layout, CsvRow *cells,
                                double last_wall_s);
