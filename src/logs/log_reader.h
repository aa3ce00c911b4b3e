/* Reads the rows of one GPU log: gpugauge's, monitor_gpu.sh's, nvidia-smi's CSV or dmon's, as it
 * was written or as a spreadsheet saved it. Titles, comments, empty rows, repeated headers and
 * totals are passed over. Any other line that is not a row is counted as a bad one. */
#pragma once

#include "logs/log_sample.h"

typedef struct LogReader LogReader;

typedef struct {
    guint64 bad_rows;
    guint64 first_bad_line;
    char *first_bad_cause;
    bool lone_ambiguous_date; /* the log is of one day, such as 01/02/2026, so rows have no date */
} LogReport;

/* `path` must outlive the reader; "-" is standard input. `file` goes into the origin of each row.
 */
LogReader *log_reader_open(const char *path, guint file, const LogHints *hints, GError **error);
void log_reader_free(LogReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogReader, log_reader_free)

/* False at the end, and on an error. */
bool log_reader_next(LogReader *reader, LogRow *row, GError **error);

const LogReport *log_reader_report(const LogReader *reader);
