/* A sweep on a cluster: each task writes one block to a store of its own, in a folder beside the
 * main one, from which whole blocks are merged. */
#pragma once

#include "store/store.h"

/* STORE.d/UUID, as an absolute path. The task of block N writes block-N.db there, and the file
 * "blocks" says how many there are. */
char *merge_folder(Store *store, gint64 id, GError **error);

typedef enum {
    BLOCK_MISSING,
    BLOCK_FOREIGN, /* left out, because it ran a different program than the blocks before it */
    BLOCK_WHOLE,
} BlockState;

#define MERGE_FOREIGN_FIX "put that program back and submit the sweep again, or give --fresh"

/* Merges the blocks that are whole and new, and finishes the experiment once it has all. It can be
 * repeated. A block that cannot be read is an error, but keeps no other out. `states` has room for
 * every block. */
bool merge_blocks(Store *store, gint64 id, BlockState *states, GError **error);

/* The same for every unfinished experiment of a store that has such a folder. What cannot be read
 * or is foreign is only mentioned. */
bool merge_all(const char *path, Notify notify, GError **error);

/* Renames a block's file if a crash has ruined it, so that its task can start anew. */
void merge_set_aside_damaged(const char *folder, unsigned block, Notify notify);

/* Forgets an experiment of which nothing could be submitted. */
void merge_discard(Store *store, gint64 id);

/* How many of an experiment's runs did not succeed. */
bool merge_count_failures(Store *store, gint64 id, unsigned *failures, GError **error);
