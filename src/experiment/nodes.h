/* The controller's side of an experiment over all the nodes of an allocation. Each node's agent has
 * an experiment of its own, with the GPUs, the meters and the control session. */
#pragma once

#include "experiment/experiment.h"

/* Fails, with every GPU as it was, unless each node can hold the settings that `spec` asks for. */
Nodes *nodes_open(const ExperimentSpec *spec, GError **error);

/* Restores the GPUs, and tells the user if that fails. */
void nodes_free(Nodes *nodes);

bool nodes_have_control(const Nodes *nodes);

/* The rest are as in job_gpus.h. */

ControlSummary *nodes_summary(const Nodes *nodes);
bool nodes_adopt(Nodes *nodes, const Usage *usage, GError **error);
bool nodes_restore(Nodes *nodes, GError **error);

/* `sensors` has no GPUs or meters of its own. The run has one entry for each node. */
Run *nodes_measure(Nodes *nodes, SensorSet *sensors, const RunSpec *spec, const Settings *settings,
                   const Usage *usage, GError **error);

/* Fails if a node did not measure all of the run, or lost a GPU. */
bool nodes_check_run(const Run *run, GError **error);
