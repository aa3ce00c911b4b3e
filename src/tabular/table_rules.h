/* The rules by which every table is read, be it a GPU log, a meter log or a job list: what may
 * separate its cells, which of its lines are not rows, and how its dates show their order. */
#pragma once

#include "tabular/date_text.h"

/* The separators to try, the likeliest first. The blank stands for any run of blanks. */
#define TABLE_SEPARATORS ",;\t| "

enum { TABLE_TITLE_LINE_LIMIT = 1000 };

/* The line from where its first cell with any text begins. */
Slice table_first_text(Slice line);

/* Whether the line is empty, a ruler such as "---|---", or a Markdown fence. */
bool table_is_decoration(Slice line);

/* Whether the line begins with a label such as "Total" or "Avg". A host or a meter may have such a
 * name too, so a row that also has its time is not a total. */
bool table_has_total_label(Slice line);

/* Looks through a table's dates for one that tells day first from month first: a day above 12, or a
 * step from the date before that is short in only one of the two readings. */
typedef struct {
    double least_step_s, most_step_s; /* what counts as short */
    double last_s[2];                 /* the wall time before, day first and month first; or NAN */
} DateOrderSearch;

DateOrder table_search_date_order(DateOrderSearch *search, const Moment *day_first,
                                  const Moment *month_first);
