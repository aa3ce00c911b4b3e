/* The tables of a report, each described once for text, CSV and Markdown. */
#pragma once

#include "render/table.h"
#include "results/report_findings.h"

/* A row for each StoredExperiment. */
Table *report_table_experiments(const GPtrArray *experiments);

/* A row for each point of a group, or of all groups if it is NULL. Only CSV shows the metrics. */
Table *report_table_points(const Findings *findings, const Group *group);

/* A row for each point of a group, with one of the experiment's metrics. */
Table *report_table_metric(const Findings *findings, const Group *group, guint metric);

/* A row for each limit on the slowdown. */
Table *report_table_choices(const Group *group);

/* A row for each run, whatever its outcome. */
Table *report_table_runs(const StoredExperiment *experiment);
