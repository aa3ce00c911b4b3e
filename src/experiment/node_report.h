/* What a node has measured of a run, as it travels to the controller. */
#pragma once

#include "job/record.h"

/* In an agent: prints all of its report but the last object, which it gives to be added to. */
json_t *node_report_say(const Run *run, const Usage *usage, bool is_final);

/* `said` is a node's part of what agents_end gives. */
NodeRun node_report_read(const char *name, const json_t *said);

/* Its last object, or NULL unless the report is final. */
const json_t *node_report_last(const json_t *said);

/* Makes its figures those of one execution of the controller's run. An agent measures all the
 * executions as one, and also while the words to begin and to end are on their way. */
void node_report_fit(NodeRun *node, const Run *run);
