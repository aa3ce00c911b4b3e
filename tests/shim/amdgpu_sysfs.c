/* Preloaded, this makes plain files answer writes as amdgpu's do. A write to the overdrive table or
 * to the list of levels is a command: it is appended to "commands" beside the file, and "s N MHZ"
 * changes that entry. A cap is cut down to whole watts. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved

static bool takes_commands(const char *path)
{
    return strstr(path, "/pp_od_clk_voltage") || strstr(path, "/pp_dpm_sclk");
}

int open(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
    va_end(args);
    if (takes_commands(path) && flags & O_WRONLY)
        flags = (flags & ~(O_WRONLY | O_TRUNC)) | O_RDWR;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

/* Entries are padded, so that a new clock fits in the place of the old. */
static bool set_entry(int fd, const char *command)
{
    char table[4096] = "", *end;
    long entry = strtol(command + 1, &end, 10), mhz = strtol(end, NULL, 10);
    const char *line =
        pread(fd, table, sizeof table - 1, 0) > 0 ? strstr(table, entry ? "\n1:" : "\n0:") : NULL;
    const char *other = strstr(table, entry ? "\n0:" : "\n1:");
    if (!line || !other ||
        (entry ? mhz <= strtol(other + 3, NULL, 10) : mhz >= strtol(other + 3, NULL, 10)))
        return false;
    char text[16];
    return pwrite(fd, text, snprintf(text, sizeof text, "%5ld", mhz), line + 3 - table) > 0;
}

ssize_t write(int fd, const void *bytes, size_t length)
{
    char link[32], path[4096] = "", text[64] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    memcpy(text, bytes, length < sizeof text ? length : sizeof text - 1);
    if (readlink(link, path, sizeof path - sizeof "commands") > 0 && strstr(path, "/power1_cap"))
        return dprintf(fd, "%ld000000\n", strtol(text, NULL, 10) / 1000000) > 0 ? (ssize_t)length
                                                                                : -1;
    if (!takes_commands(path))
        return syscall(SYS_write, fd, bytes, length);
    memcpy(strrchr(path, '/') + 1, "commands", sizeof "commands");
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    syscall(SYS_write, log, bytes, length);
    close(log);
    errno = EINVAL;
    return *text != 's' || set_entry(fd, text) ? (ssize_t)length : -1;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
