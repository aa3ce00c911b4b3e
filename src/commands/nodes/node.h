/* A Slurm node: as the controller describes it, and as the inventory understands it. What the
 * record does not settle stays unknown. */
#pragma once

#include "base/units.h"

/* Slurm's own words, whichever form they came in. Lists have commas, and `state` has pluses. */
typedef struct {
    const char *name, *state, *gres, *features, *partitions; /* never NULL */
    const char *gres_used, *tres, *tres_used;                /* NULL if not given */
    double cpus, cores, memory_mib;
    double job_cpus, job_mib;   /* all but what is set aside for the system */
    double used_cpus, used_mib; /* allocated to jobs */
    bool has_owner;             /* one user's jobs have the node to themselves */
} NodeRecord;

typedef enum {
    ORIGIN_UNKNOWN,
    ORIGIN_TYPE,
    ORIGIN_FEATURE,
    ORIGIN_GRES,
    ORIGIN_TABLE,
    ORIGIN_RULE,
} Origin;

/* The GPUs of one type in a node. Their text belongs to the GStringChunk that they were made in. */
typedef struct {
    const char *type;  /* of the gres; "" if it has none */
    const char *model; /* the type, or what a feature or a rule says; NULL is unknown */
    const char *label; /* the model as people write it: "A100" for "nvidia_a100_80gb_pcie" */
    double count, memory_gb;
    double used, free; /* the rest are on a node where no job can start */
    Origin model_from, memory_from;
    bool mig; /* slices of cards, not cards */
} NodeGpu;

typedef struct {
    const char *name, *state, *partitions;
    const char *system, *hardware; /* from site rules, or NULL */
    double cpus, cores, memory_mib;
    double free_cpus, free_mib; /* what a job could get now; 0 if none can start */
    double shards, mps;         /* shares of the GPUs, not more GPUs */
    NodeGpu *gpus;              /* cards first, then by type */
    unsigned gpu_kinds;
} Node;

/* Slurm reports 1 MiB where the administrator has declared nothing. */
static inline double node_declared_mib(const Node *node)
{
    return node->memory_mib > 1 ? node->memory_mib : NAN;
}

/* Rounded down, as it is shown and grouped. */
static inline double node_memory_gb(const Node *node)
{
    return floor(node_declared_mib(node) / 1024);
}

/* NULL for an unknown origin. */
const char *node_origin_name(Origin origin);

/* Fills in the GPUs, to be freed with g_free, and their shares. Text is kept in `text`. */
void node_gpus_describe(Node *node, const NodeRecord *record, GStringChunk *text);

/* Then how many of them are in use, and the GPUs, CPUs and memory that a job could get. */
void node_count_use(Node *node, const NodeRecord *record);

/* No job can start on it, so nothing on it is free. */
void node_close(Node *node);

/* Whether a job could start on it now, with a GPU if it has any. True if that is unknown. */
bool node_has_room(const Node *node);
