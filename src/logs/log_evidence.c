#include "logs/log_evidence.h"

#include "logs/log_cells.h"
#include "tabular/number_text.h"

static bool next_row(CsvReader *ahead, const LogLayout *layout, CsvRow *cells)
{
    CsvLine line;
    while (csv_reader_next(ahead, &line, NULL)) {
        csv_split(&line, layout->separator, cells);
        if (line.ended && cells->count >= layout->width)
            return true;
    }
    return false;
}

char find_decimal_mark(CsvReader *reader, const LogLayout *layout, CsvRow *cells)
{
    g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
    while (next_row(ahead, layout, cells)) {
        for (int field = 0; field < FIELD_NUMBER_COUNT; field++) {
            Number number;
            if (layout->cell[field] >= 0 &&
                number_parse(cells->cell[layout->cell[field]], 0, &number) && number.proves)
                return number.proves;
        }
    }
    return 0;
}

static bool follows_closely(double before_s, double after_s)
{
    return after_s >= before_s && after_s - before_s < SECONDS_PER_DAY / 2;
}

DateOrder find_date_order(CsvReader *reader, const LogLayout *layout, CsvRow *cells,
                          double last_wall_s)
{
    g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
    double last_by_day_s = last_wall_s, last_by_month_s = last_wall_s;
    while (next_row(ahead, layout, cells)) {
        Moment by_day, by_month;
        if (!log_cells_moment(layout, cells, DATE_DAY_FIRST, &by_day) ||
            !log_cells_moment(layout, cells, DATE_MONTH_FIRST, &by_month))
            continue;
        if (by_day.proves)
            return by_day.proves;
        bool day_fits = follows_closely(last_by_day_s, by_day.wall_s);
        if (day_fits != follows_closely(last_by_month_s, by_month.wall_s))
            return day_fits ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
        last_by_day_s = by_day.wall_s;
        last_by_month_s = by_month.wall_s;
    }
    return DATE_ORDER_UNKNOWN;
}
