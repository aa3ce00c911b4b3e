/* The functions of live_gpus.h over many nodes. Each node's agent watches and steers its own GPUs,
 * and sends a few samples a second. */
#pragma once

#include "experiment/live_gpus.h"

typedef struct LiveNodes LiveNodes;

LiveNodes *live_nodes_new(Nodes *nodes);
void live_nodes_free(LiveNodes *live);

Run *live_nodes_measure(LiveNodes *live, SensorSet *sensors, const RunSpec *spec,
                        const Usage *usage, GError **error);
bool live_nodes_watch(LiveNodes *live, bool may_take, LiveReading *reading, GError **error);

/* It does not wait. A setting that a node cannot apply becomes a complaint. */
void live_nodes_steer(LiveNodes *live, const Settings *settings);

bool live_nodes_judge(const LiveNodes *live, char **complaint);
double live_nodes_clock_limit(const LiveNodes *live);
Label live_nodes_coverage(const LiveNodes *live);
double live_nodes_energy_j(const LiveNodes *live, const Run *run);

/* What a node sends. */
typedef struct {
    double at_s; /* on its own clock */
    LiveReading reading;
    double used_j, limit_mhz;
    unsigned changes; /* how many of those that were ordered it has dealt with */
    bool can_judge;
    const char *complaint, *covers; /* interned; the first may be NULL */
} NodeSample;

json_t *node_sample_to_json(const NodeSample *sample);
