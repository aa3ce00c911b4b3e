/* Reads the rows of one GPU log. Titles, comments, empty rows, repeated headers and totals are
 * skipped. Any other line that is not a row is counted as a bad row. */
#pragma once

#include "logs/log_report.h"
#include "logs/log_sample.h"

/* Each is looked at closely, which takes time. */
enum { LOG_HEADER_LIMIT = 10000 };

typedef struct LogFile LogFile;

/* `path` must outlive the reader; "-" is standard input. `file` goes into the origin of each row.
 */
LogFile *log_file_open(const char *path, guint file, const LogHints *hints, GError **error);
void log_file_free(LogFile *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogFile, log_file_free)

/* False at the end, and on an error. */
bool log_file_next(LogFile *reader, LogRow *row, GError **error);

const LogSetReport *log_file_report(const LogFile *reader);
