#include "base/sysfile.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

G_GNUC_PRINTF(1, 0) static int open_formatted(const char *format, va_list args)
{
    g_autofree char *path = g_strdup_vprintf(format, args);
    return open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
}

int sysfile_open(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int fd = open_formatted(format, args);
    va_end(args);
    return fd;
}

void sysfile_close(int *fd)
{
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

ssize_t sysfile_read(int fd, char *buffer, size_t size)
{
    ssize_t length = -1;
    if (fd >= 0)
        length = pread(fd, buffer, size - 1, 0);
    else
        errno = ENOENT;
    buffer[MAX(length, 0)] = '\0';
    return length;
}

double sysfile_parse_number(const char *text, char **end)
{
    char *stop;
    double value = g_ascii_strtod(text, &stop);
    if (end)
        *end = stop;
    return stop > text && fabs(value) <= 0x1p64 ? value : NAN;
}

double sysfile_number(int fd)
{
    char buffer[64];
    if (sysfile_read(fd, buffer, sizeof buffer) < 0)
        return NAN;
    double value = sysfile_parse_number(buffer, NULL);
    if (!isnan(value))
        return value;
    errno = ENODATA;
    return NAN;
}

char *sysfile_text(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int fd = open_formatted(format, args);
    va_end(args);
    if (fd < 0)
        return NULL;
    char buffer[4097];
    sysfile_read(fd, buffer, sizeof buffer);
    sysfile_close(&fd);
    return *g_strstrip(buffer) ? g_strdup(buffer) : NULL;
}

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *sysfile_list(const char *folder, const char *pattern)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));)
        if (fnmatch(pattern, name, 0) == 0)
            g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, by_version);
    return names;
}
