#include "commands/top/tempfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* /tmp is often held in memory. */
static const char *folder(void)
{
    return g_getenv("TMPDIR") || access("/var/tmp", W_OK) != 0 ? g_get_tmp_dir() : "/var/tmp";
}

void spool_open(Spool *spool)
{
    g_autofree char *path = g_build_filename(folder(), "gpugauge-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    *spool = (Spool){.file = fd < 0 ? NULL : fdopen(fd, "w")};
    spool->failure = spool->file ? 0 : errno;
    if (fd >= 0)
        unlink(path);
}

void spool_close(Spool *spool)
{
    if (spool->file)
        fclose(spool->file);
}

guint64 spool_add(Spool *spool, const void *data, size_t size)
{
    if (!spool->failure && size > 0 && fwrite(data, size, 1, spool->file) != 1)
        spool->failure = errno;
    spool->size += size;
    return spool->size - size;
}

void spool_read(Spool *spool, guint64 offset, void *data, size_t size)
{
    errno = 0;
    if (!spool->failure && (fflush(spool->file) != 0 ||
                            pread(fileno(spool->file), data, size, (off_t)offset) != (ssize_t)size))
        spool->failure = errno ?: EIO;
    if (spool->failure)
        memset(data, 0, size);
}

bool spool_check(const Spool *spool, GError **error)
{
    return !spool->failure ||
           error_fail(error,
                      "cannot keep a temporary file in %s: %s; set TMPDIR to a folder with room",
                      folder(), g_strerror(spool->failure));
}
