/* What a node agent is told of the experiment when it starts. */
#pragma once

#include "experiment/experiment.h"

char *node_spec_write(const ExperimentSpec *spec);

/* Fills in the GPUs, the session and who sets the clock, for this node. */
bool node_spec_read(const char *text, ExperimentSpec *spec, GError **error);
