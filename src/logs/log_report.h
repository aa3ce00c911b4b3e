/* What was skipped, left out or assumed in reading GPU logs. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Different texts, in the order in which they came. Past a limit, more are left out. */
typedef struct {
    GPtrArray *list;
    GHashTable *seen;
} TextSet;

void text_set_add(TextSet *set, const GPtrArray *texts);

typedef struct {
    GPtrArray *names; /* of the logs, by LogOrigin.file; one log's own report has none */
    guint64 bad_rows;
    char *first_bad_name, *first_bad_cause;
    guint64 first_bad_line;
    bool lone_ambiguous_date; /* the log is of one day, such as 01/02/2026, so rows have no date */
    guint doubted_gpus;       /* rows that name no GPU may be of this many; or 0 */
    TextSet unused;           /* the headings of the columns that were not read */
    bool has_foreign_unused;  /* some of those are not monitor's */
    TextSet remarks;          /* sentences on what was assumed */
} LogSetReport;

void log_report_init(LogSetReport *report);
void log_report_clear(LogSetReport *report);
