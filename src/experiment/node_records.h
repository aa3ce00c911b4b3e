/* What the store keeps of a node's GPUs, on its way there from the node's agent. */
#pragma once

#include "job/totals.h"
#include "store/record.h"

/* In an agent: a line for each GPU that the job saw or used; if final, with its power trace. */
void node_records_say(const Gpus *gpus, const Run *run, const Usage *usage, bool is_final);

/* Adds to arrays of GpuRecord and GpuRunRecord, which then point into the run and into `traces`,
 * an array that frees its items. */
void node_records_read(const Run *run, GArray *seen, GArray *used, GPtrArray *traces);
