/* Like nodes together, and the sums over all. Results point into the inventory. */
#pragma once

#include "commands/nodes/inventory.h"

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
