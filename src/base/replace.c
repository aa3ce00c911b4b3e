#include "base/replace.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

/* realpath alone gives up on a file, or a link's target, that does not exist yet. */
static char *final_target(const char *path)
{
    g_autofree char *at = g_strdup(path);
    for (int links = 0; links < MOST_LINKS; links++) {
        g_autofree char *link = g_file_read_link(at, NULL), *folder = g_path_get_dirname(at);
        if (!link) {
            g_autofree char *real = realpath(folder, NULL), *name = g_path_get_basename(at);
            return real ? g_build_filename(real, name, NULL) : NULL;
        }
        g_free(at);
        at = g_path_is_absolute(link) ? g_strdup(link) : g_build_filename(folder, link, NULL);
    }
    errno = ELOOP;
    return NULL;
}

/* The mode comes second, because a change of owner clears some of its bits. */
static bool inherit(int fd, const struct stat *old)
{
    struct stat now;
    return fstat(fd, &now) == 0 &&
           ((now.st_uid == old->st_uid && now.st_gid == old->st_gid) ||
            fchown(fd, old->st_uid, old->st_gid) == 0) &&
           fchmod(fd, old->st_mode & ALLPERMS) == 0;
}

/* Without `bytes` it stops short of writing. */
static bool write_beside(const char *path, const void *bytes, size_t length, GError **error)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return error_fail(error, "cannot write %s: it is not a regular file", path);
    if (exists ? faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0 : errno != ENOENT || !*path)
        return error_errno(error, "cannot write %s", path);
    g_autofree char *target = final_target(path);
    if (!target)
        return error_errno(error, "cannot write %s", path);
    g_autofree char *folder = g_path_get_dirname(target);
    g_autofree char *draft = g_build_filename(folder, ".gpugauge-XXXXXX", NULL);
    int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, exists ? 0600 : 0666);
    if (fd < 0)
        return error_errno(error, "cannot write %s in the folder %s", path, folder);

    bool done = !exists || inherit(fd, &old) ||
                error_errno(error, "cannot replace %s and keep its owner and mode", path);
    if (done && bytes &&
        (io_write(fd, bytes, length) < length || fsync(fd) != 0 || rename(draft, target) != 0))
        done = error_errno(error, "cannot write %s", path);
    close(fd);
    if (!done || !bytes)
        unlink(draft);
    return done;
}

/* A signal waits until the temporary file is gone. */
static bool write_undisturbed(const char *path, const void *bytes, size_t length, GError **error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool done = write_beside(path, bytes, length, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return done;
}

bool replace_file(const char *path, const void *bytes, size_t length, GError **error)
{
    return write_undisturbed(path, bytes ?: "", length, error);
}

bool replace_check(const char *path, GError **error)
{
    return write_undisturbed(path, NULL, 0, error);
}

bool replace_finds(const char *path, const char *beginning)
{
    char bytes[64] = "";
    int fd = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    ssize_t length = read(fd, bytes, sizeof bytes - 1);
    close(fd);
    return length > 0 && g_regex_match_simple(beginning, bytes, G_REGEX_RAW | G_REGEX_ANCHORED, 0);
}

bool replace_is_same(const char *path, const char *other)
{
    struct stat a, b;
    if (stat(path, &a) == 0 && stat(other, &b) == 0)
        return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
    g_autofree char *first = final_target(path), *second = final_target(other);
    return first && g_strcmp0(first, second) == 0;
}
