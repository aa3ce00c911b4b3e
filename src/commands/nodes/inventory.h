/* A cluster's nodes, after the site's rules and the user's choice of partitions; like nodes
 * together, and the sums over all. Groups and sums point into the inventory. */
#pragma once

#include "commands/nodes/site_rules.h"

typedef struct {
    const char *path;       /* saved output, "-" for stdin, or NULL to ask the controller */
    const char *rules_path; /* may be NULL */
    char **partitions;      /* each a list with commas; NULL for every node */
    bool checks_partitions; /* ask the controller which of them start jobs; not with a `path` */
    gboolean only_free;     /* keep only the nodes where a job could start now */
} InventoryRequest;

typedef struct {
    GArray *nodes;   /* Node, in Slurm's order; at least one, unless `only_free` */
    size_t hidden;   /* by a rule */
    size_t repeated; /* later records of a node, which are left out */
    GStringChunk *text;
    SiteRules *rules;
} Inventory;

Inventory *inventory_load(const InventoryRequest *request, GError **error);
void inventory_free(Inventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inventory, inventory_free)

typedef enum {
    /* System, cores, memory in whole GB, and each GPU's label, memory and count. */
    ALIKE_IN_BRIEF,
    /* Also CPUs, shares, gres types, and how models and sizes are known. */
    ALIKE_IN_FULL,
} Likeness;

typedef struct {
    Node like;        /* any member, with the least memory of all and the GPUs in use of all */
    GPtrArray *nodes; /* const Node */
} NodeGroup;

/* NodeGroup: nodes without GPUs first, then by GPU, system and size. */
GPtrArray *inventory_groups(const Inventory *inventory, Likeness likeness);

char *inventory_group_hosts(const NodeGroup *group);

typedef struct {
    char *name;
    unsigned nodes;
} NodeTally;

/* NodeTally, by name. */
GArray *inventory_group_partitions(const NodeGroup *group);
GArray *inventory_group_states(const NodeGroup *group);

typedef struct {
    double known_sum;
    unsigned unknown_nodes;
} NodeSum;

typedef struct {
    NodeSum cpus, cores, memory_mib;
    double cards, mig_slices;
    GArray *gpus; /* NodeGpu, summed by label and memory */
} InventoryTotal;

InventoryTotal *inventory_total(const Inventory *inventory);
void inventory_total_free(InventoryTotal *total);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(InventoryTotal, inventory_total_free)
