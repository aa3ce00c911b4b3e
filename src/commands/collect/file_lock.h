/* Locks between programs, which end with their holder. A lock's file is made on demand, and who
 * holds it alone may unlink it. On a file system without locks, everyone gets them. */
#pragma once

#include "base/error.h"

#include <sys/file.h>

typedef int FileLock; /* -1 for none */

void file_lock_release(FileLock lock);
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(FileLock, file_lock_release, -1)

/* `mode` is LOCK_SH or LOCK_EX. It waits, until the program is asked to stop. */
FileLock file_lock_take(const char *path, int mode, GError **error);

/* Takes it alone, or gives -1 at once. */
FileLock file_lock_try(const char *path);
