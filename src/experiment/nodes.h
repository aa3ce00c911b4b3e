/* The controller's side of an experiment over all the nodes of an allocation. Each node's agent has
 * an experiment of its own, with the GPUs, the meters and the control session. */
#pragma once

#include "experiment/experiment.h"

/* Fails, with every GPU as it was, unless each node can hold the settings that `spec` asks for. */
Nodes *nodes_open(const ExperimentSpec *spec, GError **error);

/* Restores the GPUs, and tells the user if that fails. */
void nodes_free(Nodes *nodes);

bool nodes_have_control(const Nodes *nodes);

guint nodes_count(const Nodes *nodes);
const char *nodes_name(const Nodes *nodes, guint node);

/* These are as in job_gpus.h. */

ControlSummary *nodes_summary(const Nodes *nodes);
bool nodes_adopt(Nodes *nodes, const Usage *usage, GError **error);
bool nodes_restore(Nodes *nodes, GError **error);

/* `sensors` has no GPUs or meters of its own. The run has one entry for each node. */
Run *nodes_measure(Nodes *nodes, SensorSet *sensors, const RunSpec *spec, const Settings *settings,
                   const Usage *usage, GError **error);

/* For a live tune, whose caller steers. */

typedef struct {
    double step_s; /* between a node's samples */
    void (*hear)(void *data, guint node, const json_t *sample);
    void *data;
} SampleListener;

/* As nodes_measure, but nothing is set until the nodes are told to. */
Run *nodes_measure_live(Nodes *nodes, SensorSet *sensors, const RunSpec *spec, const Usage *usage,
                        const SampleListener *listener, GError **error);

/* In mid-run. It releases `request`. */
void nodes_tell(Nodes *nodes, json_t *request);

/* In mid-run: fails once a node has failed, or has had to restore its GPUs. */
bool nodes_check_control(const Nodes *nodes, GError **error);

/* Fails if a node did not measure all of the run, or lost a GPU. */
bool nodes_check_run(const Run *run, GError **error);
