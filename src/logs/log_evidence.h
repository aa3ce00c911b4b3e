/* Corrects what headings seem to mean by what their columns hold: a "time" may count from the
 * start, an "index" may number the rows, and "energy" may be that of one step. */
#pragma once

#include "logs/log_heading.h"
#include "logs/log_turns.h"

typedef struct {
    size_t count;
    const Slice *names;
    Heading *headings;
    bool are_users; /* the names are from --columns, so no column is set aside */
} LogHeadings;

/* Adds a sentence to `remarks` for each unit that it had to assume. */
void log_evidence_correct(LogHeadings *columns, const LogPreview *preview, GPtrArray *remarks);

/* How the rows of `layout` take turns. */
LogTurns log_evidence_turns(const LogLayout *layout, const LogPreview *preview, guint stated_count);

/* Whether the lines that are only a time each stand above one sample of every GPU. */
bool log_evidence_times_each_round(const LogLayout *layout, const LogPreview *preview);
