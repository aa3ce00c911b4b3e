/* The summary of GPU logs, for people and for programs. */
#pragma once

#include "commands/analyze/summary.h"
#include "render/json.h"
#include "render/table.h"

/* "0", or "node-a 0" among several hosts. */
char *summary_view_gpu(const Summary *summary, const LogGpu *gpu);

/* Its tables, as text or HTML. */
void summary_view_write(const Summary *summary, TableFormat format, FILE *out);
json_t *summary_view_json(const Summary *summary);

/* Tells on stderr what was skipped, left out or in doubt. */
void summary_view_explain(const Summary *summary);
