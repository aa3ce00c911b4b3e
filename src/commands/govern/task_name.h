/* What the name of an Einstein@Home gravitational-wave task says of its size. */
#pragma once

#include "base/units.h"

enum { TASK_NAME_NO_DF = -1 };

/* Its delta frequency in hundredths of a hertz, if the name holds `tag`. */
int task_name_df(const char *name, const char *tag);

/* ".30", or "na". */
Label task_name_df_label(int df);

/* The search that it belongs to, such as "O3AS1a"; or "". */
Label task_name_series(const char *name);

/* The most memory that such a task is said to take: `stated_mib` from the user's table if that is
 * known, or else what taskXDF's author published. Nothing is published for searches after 2021. */
double task_name_guess_mib(const char *series, int df, double stated_mib);
