/* A campaign's store and work folder, and how several programs share them: file locks and private
 * scratch folders. */
#pragma once

#include "base/error.h"
#include "store/campaign_store.h"

#include <sys/file.h>

typedef struct {
    Store *store;
    const char *folder; /* absolute; it holds mnt-collector/ and the cache, mnt-traces/ */
    double cache_bytes; /* the most that the cache keeps */
    Notify notify;
} Workspace;

/* A lock ends with its holder. Its file is made on demand, and an exclusive holder may unlink it.
 * On a file system without locks, every request succeeds. */
typedef int FileLock; /* -1 for none */

void file_lock_release(FileLock lock);
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(FileLock, file_lock_release, -1)

/* `mode` is LOCK_SH or LOCK_EX. It waits, until the program is asked to stop. */
FileLock file_lock_take(const char *path, int mode, GError **error);

/* Takes it alone, or gives -1 at once. */
FileLock file_lock_try(const char *path);

typedef struct {
    char *path;
    int lock;
} Scratch;

Scratch *scratch_new(const char *parent, GError **error);

/* Removes it with all that is in it. */
void scratch_free(Scratch *scratch);
