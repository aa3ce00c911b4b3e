#include "commands/collect/file_lock.h"

#include "commands/collect/remote/retry.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define GLANCE_S 0.05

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
        if (!retry_pause(GLANCE_S, error))
            return -1;
    }
}

FileLock file_lock_try(const char *path)
{
    return take_once(path, LOCK_EX);
}
