#include "commands/collect/workspace.h"

#include "base/folder.h"
#include "base/sysfile.h"
#include "commands/collect/remote/retry.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* File locks. */

#define POLL_S 0.05

void file_lock_release(FileLock lock)
{
    close(lock);
}

/* On failure errno is EWOULDBLOCK if another try may succeed. */
static FileLock take_once(const char *path, int mode)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0)
        return -1;
    struct stat held, named;
    if ((flock(fd, mode | LOCK_NB) == 0 || errno != EWOULDBLOCK) && fstat(fd, &held) == 0 &&
        stat(path, &named) == 0 && held.st_ino == named.st_ino)
        return fd;
    close(fd);
    errno = EWOULDBLOCK;
    return -1;
}

FileLock file_lock_take(const char *path, int mode, GError **error)
{
    for (;;) {
        FileLock lock = take_once(path, mode);
        if (lock >= 0)
            return lock;
        if (errno != EWOULDBLOCK) {
            error_set_errno(error, "cannot lock %s", path);
            return -1;
        }
        if (!retry_pause(POLL_S, error))
            return -1;
    }
}

FileLock file_lock_try(const char *path)
{
    return take_once(path, LOCK_EX);
}

/* Scratch folders. Those that killed programs left on this host are removed when the next is made.
 */

/* A lock may not be seen from other hosts, so each host removes only its own folders. */
static void remove_abandoned(const char *parent, const char *prefix)
{
    g_autofree char *pattern = g_strconcat(prefix, "[0-9]*", NULL);
    g_autoptr(GPtrArray) names = sysfile_list(parent, pattern);
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = g_build_filename(parent, names->pdata[i], NULL);
        int lock = sysfile_open("%s", path);
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            folder_remove(path, NULL);
        sysfile_close(&lock);
    }
}

Scratch *scratch_new(const char *parent, GError **error)
{
    if (!folder_make(parent, error))
        return NULL;
    g_autofree char *prefix = g_strconcat(g_get_host_name(), "+", NULL);
    g_strcanon(prefix, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".+-", '_');
    int parent_lock = sysfile_open("%s", parent);
    flock(parent_lock, LOCK_EX);
    remove_abandoned(parent, prefix);
    char *path = folder_make_new(parent, prefix, error);
    Scratch *scratch = path ? g_new(Scratch, 1) : NULL;
    if (scratch) {
        *scratch = (Scratch){path, sysfile_open("%s", path)};
        flock(scratch->lock, LOCK_EX);
        /* A profiler's report holds the whole environment. */
        fchmod(scratch->lock, 0700);
    }
    sysfile_close(&parent_lock);
    return scratch;
}

void scratch_free(Scratch *scratch)
{
    folder_remove(scratch->path, NULL);
    sysfile_close(&scratch->lock);
    g_free(scratch->path);
    g_free(scratch);
}
