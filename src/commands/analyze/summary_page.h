/* The summary of GPU logs as an HTML page. */
#pragma once

#include "commands/analyze/summary.h"

/* Refuses a page that cannot be written, or that would replace one of the logs. A NULL path passes.
 */
bool summary_page_check(const char *path, char *const *logs, GError **error);

/* The summary's query must have asked for series. */
bool summary_page_save(const Summary *summary, const char *path, GError **error);
