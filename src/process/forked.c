#include "process/forked.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

void forked_each_number(const char *path, void (*visit)(int number, int folder, void *data),
                        void *data)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY);
    _Alignas(struct dirent64) char entries[4096];
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            if (g_ascii_isdigit(*entry->d_name))
                visit((int)strtol(entry->d_name, NULL, 10), folder, data);
            at += entry->d_reclen;
        }
    close(folder);
}

static void close_unless_kept(int fd, int folder, void *data)
{
    const int *kept = data;
    while (*kept >= 0 && *kept != fd)
        kept++;
    if (*kept < 0 && fd != folder)
        close(fd);
}

void forked_close_all_but(const int *kept)
{
    forked_each_number("/proc/self/fd", close_unless_kept, (void *)kept);
}

void forked_rename(const char *name)
{
    prctl(PR_SET_NAME, name);
    char bytes[4096];
    size_t length = 0;
    int fd = open("/proc/self/cmdline", O_RDONLY);
    for (ssize_t count; (count = read(fd, bytes, sizeof bytes)) > 0;)
        length += count;
    close(fd);
    memset(program_invocation_name, 0, length);
    g_strlcpy(program_invocation_name, name, length);
}

int forked_parent_of(int proc, int pid)
{
    char text[256];
    snprintf(text, sizeof text, "%d/stat", pid);
    int fd = openat(proc, text, O_RDONLY);
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[MAX(length, 0)] = '\0';
    const char *fields = strrchr(text, ')');
    return fields && strlen(fields) > strlen(") S ")
               ? (int)strtol(fields + strlen(") S "), NULL, 10)
               : 0;
}
