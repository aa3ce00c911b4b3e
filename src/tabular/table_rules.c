#include "tabular/table_rules.h"

Slice table_first_text(Slice line)
{
    const char *at = line.at, *end = slice_end(line);
    while (at < end && *at && strchr(TABLE_SEPARATORS "\"", *at))
        at++;
    return (Slice){at, (size_t)(end - at)};
}

bool table_is_decoration(Slice line)
{
    Slice text = table_first_text(line);
    for (size_t i = 0; i < text.length; i++)
        if (g_ascii_isalnum(text.at[i]))
            return slice_starts_with(text, "```");
    return true;
}

bool table_has_total_label(Slice line)
{
    static const char *const LABELS[] = {"total",   "totals",  "subtotal", "grand",  "sum",
                                         "average", "avg",     "mean",     "median", "min",
                                         "max",     "minimum", "maximum",  NULL};
    Slice text = table_first_text(line), word = {text.at, 0};
    while (word.length < text.length && g_ascii_isalnum(text.at[word.length]))
        word.length++;
    return word.length < text.length && strchr(TABLE_SEPARATORS "\":", *slice_end(word)) &&
           slice_is_any(word, LABELS);
}

DateOrder table_search_date_order(DateOrderSearch *search, const Moment *day_first,
                                  const Moment *month_first)
{
    const double wall_s[2] = {day_first->wall_s, month_first->wall_s};
    bool is_short[2];
    for (int way = 0; way < 2; way++) {
        double step_s = wall_s[way] - search->last_s[way];
        is_short[way] = step_s >= search->least_step_s && step_s <= search->most_step_s;
        search->last_s[way] = wall_s[way];
    }
    if (day_first->proves || is_short[0] == is_short[1])
        return day_first->proves;
    return is_short[0] ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
}
