/* The summary of GPU logs, for people and for programs. */
#pragma once

#include "logs/summary.h"
#include "render/json.h"

void summary_view_print(const Summary *summary, FILE *out);
json_t *summary_view_json(const Summary *summary);

/* Tells on stderr what was skipped, left out or in doubt. */
void summary_view_explain(const Summary *summary);
