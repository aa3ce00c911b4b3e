/* Sends the store's results to the services that they are owed to. Any step may be cut short and
 * repeated, and makes no duplicate. */
#pragma once

#include "commands/collect/shared.h"
#include "commands/collect/workspace.h"

bool leftovers_remove(Shared *shared, Store *store, const char *s3_path, GError **error);

/* A filter for the row, which no longer matches once it has been replaced. */
json_t *upload_row_filter(const json_t *row);

/* Sends all that is owed to `shared`, also by earlier runs. A trace gets its "shared_id" and its
 * line in traceid/, and its folder moves to the cache. What fails stays owed, and is the error. */
bool upload_owed(Shared *shared, const Workspace *workspace, GError **error);

/* Tells of results that `shared` does not get, since they are owed to another secrets file. */
bool upload_tell_others(const Shared *shared, const Workspace *workspace, GError **error);

/* Waits until no other program uploads from the store, and keeps them from it. */
FileLock upload_lock(const Workspace *workspace, GError **error);
