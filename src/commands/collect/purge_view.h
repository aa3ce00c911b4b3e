/* A plan to delete, as JSON and as text. */
#pragma once

#include "commands/collect/purge_plan.h"

/* {"benchmarks": [{"suite", "benchmark", "place": "shared|local", "profiles", "traces",
 * "simulations"}], "environments", "s3_folders"} */
json_t *purge_view_json(const PurgePlan *plan);

void purge_view_print(const json_t *summary, FILE *out);
