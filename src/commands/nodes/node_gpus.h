/* A node's GPUs, from its record. What the record does not settle stays unknown. */
#pragma once

#include "commands/nodes/node.h"

/* Fills in the GPUs, to be freed with g_free, and their shares. Text is kept in `text`. */
void node_gpus_describe(Node *node, const NodeRecord *record, GStringChunk *text);

/* Then how many of them are in use, and how many a job could get. */
void node_gpus_count_use(Node *node, const NodeRecord *record);
