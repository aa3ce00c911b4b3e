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

void tempfile_open(Tempfile *tempfile)
{
    g_autofree char *path = g_build_filename(folder(), "gpugauge-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    *tempfile = (Tempfile){.file = fd < 0 ? NULL : fdopen(fd, "w")};
    tempfile->failure = tempfile->file ? 0 : errno;
    if (fd >= 0)
        unlink(path);
}

void tempfile_close(Tempfile *tempfile)
{
    if (tempfile->file)
        fclose(tempfile->file);
}

guint64 tempfile_add(Tempfile *tempfile, const void *data, size_t size)
{
    if (!tempfile->failure && size > 0 && fwrite(data, size, 1, tempfile->file) != 1)
        tempfile->failure = errno;
    tempfile->size += size;
    return tempfile->size - size;
}

void tempfile_read(Tempfile *tempfile, guint64 offset, void *data, size_t size)
{
    errno = 0;
    if (!tempfile->failure &&
        (fflush(tempfile->file) != 0 ||
         pread(fileno(tempfile->file), data, size, (off_t)offset) != (ssize_t)size))
        tempfile->failure = errno ?: EIO;
    if (tempfile->failure)
        memset(data, 0, size);
}

bool tempfile_check(const Tempfile *tempfile, GError **error)
{
    return !tempfile->failure ||
           error_fail(error,
                      "cannot keep a temporary file in %s: %s; set TMPDIR to a folder with room",
                      folder(), g_strerror(tempfile->failure));
}
