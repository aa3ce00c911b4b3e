/* The Slurm job that we are in, as the environment shows it. */
#pragma once

#include "base/error.h"

/* Its id, or NULL outside one. */
const char *allocation_job(void);

bool allocation_is_in_step(void);

/* Whether its work runs on nodes other than ours. Inside a step it does not: each task there is
 * on its own. */
bool allocation_spans_nodes(void);

/* Whether we are on one of its nodes, from where a step can be started. */
bool allocation_is_here(void);

/* Some of its nodes, which one step can cover. */
typedef struct {
    char **nodes;
    double gpus;      /* on each of them, or unknown */
    double component; /* of a heterogeneous job; else unknown */
} StepGroup;

/* An array of StepGroup that has every node once. */
GArray *allocation_groups(GError **error);

/* How many GPUs it has in all, or unknown. */
double allocation_gpus(void);

/* How many GPUs it has on this node, or unknown. */
double allocation_gpus_here(void);

/* Runs one of Slurm's commands and gives its stdout. A failure has its stderr. */
char *allocation_command(char **argv, GError **error);
