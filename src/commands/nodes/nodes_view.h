/* A cluster's inventory as a table, and as nodeinfo.sh's CSV. */
#pragma once

#include "commands/nodes/inventory.h"
#include "render/table.h"

/* What to show beside the hardware. JSON always has all of it. */
typedef struct {
    gboolean partitions, hosts, states, use, total;
} NodesExtras;

/* CSV has nodeinfo.sh's seven columns, then those asked for, and no total. */
void nodes_view_print(const Inventory *inventory, NodesExtras extras, TableFormat format,
                      FILE *out);

/* What is free on each node, with a row for each kind of GPU. Nodes without GPUs come first. */
void nodes_view_print_free(const Inventory *inventory, bool total, TableFormat format, FILE *out);

/* Says which records of the input the result leaves out, if any. */
void nodes_view_note_omissions(const Inventory *inventory, Notify notify);
