/* A cluster's nodes, after the site's rules and the user's choice of partitions. */
#pragma once

#include "commands/nodes/site_rules.h"

typedef struct {
    const char *path;       /* saved output, "-" for stdin, or NULL to ask the controller */
    const char *rules_path; /* may be NULL */
    char **partitions;      /* each a list with commas; NULL for every node */
} InventoryRequest;

typedef struct {
    GArray *nodes;   /* Node, in Slurm's order; at least one */
    size_t hidden;   /* by a rule */
    size_t repeated; /* later records of a node, which are left out */
    GStringChunk *text;
    SiteRules *rules;
} Inventory;

Inventory *inventory_load(const InventoryRequest *request, GError **error);
void inventory_free(Inventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inventory, inventory_free)
