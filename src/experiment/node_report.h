/* What a node has measured of a run, as it travels to the controller. */
#pragma once

#include "job/record.h"

/* In an agent: prints all of its report but the last object, which it gives to be added to. */
json_t *node_report_say(const Run *run, const Usage *usage, bool is_final);

/* `said` is a node's part of what agents_end gives. */
NodeRun node_report_read(const char *name, const json_t *said);

/* Its last object, or NULL unless the report is final. */
const json_t *node_report_last(const json_t *said);

/* Multiplies its energies. */
void node_report_scale(NodeRun *node, double share);
