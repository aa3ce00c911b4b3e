/* A workload's place on a GPU. These take the GPU's lock themselves. */
#pragma once

#include "cli/plan.h"

/* NULL if the GPU refuses it. */
Job *workload_join(SimGpu *gpu, const Plan *plan, uint64_t id, bool working, GError **error);
void workload_leave(SimGpu *gpu, Job *job);
