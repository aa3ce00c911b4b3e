/* A measurement over all the nodes of an allocation. */
#pragma once

#include "job/measure.h"
#include "slurm/agents.h"

/* As run_measure, with a sensor set that has no GPUs or meters of its own. The run has one entry
 * per node.
 */
Run *node_runs_measure(Agents *agents, SensorSet *sensors, const RunSpec *spec, GError **error);

/* An agent's side: measures its own node as often as it is asked. */
bool node_runs_serve(SensorSet *sensors, GError **error);
