/* Reads several GPU logs as one, in the order of their first rows, so that rotated files join up
 * however they were named. */
#pragma once

#include "logs/log_report.h"
#include "logs/log_sample.h"

typedef struct LogSet LogSet;

/* "-" if standard input is a pipe or a file with content, and else the log that monitor writes by
 * default. */
const char *log_set_default_path(void);

/* With no paths it reads the default one. */
LogSet *log_set_open(char *const *paths, const LogHints *hints, GError **error);
void log_set_free(LogSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogSet, log_set_free)

/* Returns a row that lasts until the next call. NULL at the end, and on an error; it is an error if
 * there was no row at all. */
const LogRow *log_set_next(LogSet *set, GError **error);

/* It covers the logs that have been read to their end. */
const LogSetReport *log_set_report(const LogSet *set);
