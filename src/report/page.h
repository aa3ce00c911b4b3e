/* An experiment for people to read: what was run, its tables, and what to doubt. */
#pragma once

#include "render/table.h"
#include "report/findings.h"

/* `format` is text or Markdown. */
void page_print(const Findings *findings, TableFormat format, FILE *out);
