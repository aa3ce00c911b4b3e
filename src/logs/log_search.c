#include "logs/log_search.h"

#include "logs/log_preview.h"

static bool next_row(CsvReader *ahead, const LogLayout *layout, CsvRow *cells, Label *time)
{
    CsvLine line;
    while (csv_reader_next(ahead, &line, NULL)) {
        csv_split(&line, layout->separator, cells);
        log_cells_join_seconds(cells, layout->width, time);
        if (line.ended && cells->count >= layout->width)
            return true;
    }
    return false;
}

char log_search_decimal_mark(CsvReader *reader, const LogLayout *layout, CsvRow *cells)
{
    g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
    Label time;
    while (next_row(ahead, layout, cells, &time)) {
        for (int field = 0; field < FIELD_NUMBER_COUNT; field++) {
            Number number;
            if (layout->cell[field] >= 0 &&
                number_parse(cells->cell[layout->cell[field]], 0, &number) && number.proves)
                return number.proves;
        }
    }
    return 0;
}

DateOrder log_search_date_order(CsvReader *reader, const LogLayout *layout, CsvRow *cells,
                                double last_wall_s)
{
    g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
    DateOrderSearch search = {0, SECONDS_PER_DAY / 2, {last_wall_s, last_wall_s}};
    Label time;
    while (next_row(ahead, layout, cells, &time)) {
        Moment by_day, by_month;
        if (!log_cells_moment(layout, cells, DATE_DAY_FIRST, &by_day) ||
            !log_cells_moment(layout, cells, DATE_MONTH_FIRST, &by_month))
            continue;
        DateOrder order = table_search_date_order(&search, &by_day, &by_month);
        if (order)
            return order;
    }
    return DATE_ORDER_UNKNOWN;
}
