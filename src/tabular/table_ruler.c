#include "tabular/table_ruler.h"

GArray *table_ruler_parse(Slice line)
{
    g_autoptr(GArray) starts = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t i = 0; i < line.length; i++) {
        if (line.at[i] != '-' && line.at[i] != ' ')
            return NULL;
        if (line.at[i] == '-' && (i == 0 || line.at[i - 1] == ' '))
            g_array_append_val(starts, i);
    }
    return starts->len >= 2 && starts->len <= CSV_CELL_LIMIT ? g_steal_pointer(&starts) : NULL;
}

bool table_ruler_split(const GArray *ruler, Slice line, CsvRow *row)
{
    bool fits = true;
    size_t from = 0;
    for (guint i = 0; i < ruler->len; i++) {
        size_t to = i + 1 < ruler->len ? g_array_index(ruler, size_t, i + 1) : line.length;
        to = MIN(to, line.length);
        fits &= to == line.length || line.at[to - 1] == ' ';
        row->cell[i] = slice_trimmed(line.at + from, line.at + to);
        from = to;
    }
    row->count = ruler->len;
    row->fault = CSV_WHOLE;
    return fits;
}
