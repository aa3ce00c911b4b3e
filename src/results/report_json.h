/* Reports as JSON. docs/report.md lists the keys. */
#pragma once

#include "render/json.h"
#include "results/report_findings.h"

/* Of StoredExperiment. */
json_t *report_json_list(const GPtrArray *experiments);

json_t *report_json_experiment(const Findings *findings, bool with_runs);
