/* An experiment for people to read: what was run, its tables, and what to doubt. */
#pragma once

#include "render/table.h"
#include "results/report_findings.h"

/* `format` is text or Markdown. The conclusion holds within `max_slowdown_pct`, which the findings
 * were made with; unknown is the usual 5%. */
void report_page_print(const Findings *findings, double max_slowdown_pct, TableFormat format,
                       FILE *out);

/* The same as HTML, with charts. */
bool report_page_save(const Findings *findings, double max_slowdown_pct, bool with_runs,
                      const char *path, GError **error);
