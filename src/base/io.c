#include "base/io.h"

#include "base/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

size_t io_write(int fd, const void *bytes, size_t length)
{
    size_t done = 0;
    while (done < length) {
        ssize_t count = write(fd, (const char *)bytes + done, length - done);
        if (count >= 0)
            done += count;
        else if (errno == EAGAIN) /* another program made a shared pipe non-blocking */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}

bool io_append_line(const char *path, const char *line)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0)
        return false;
    size_t length = strlen(line), written = io_write(fd, line, length);
    int cause = errno;
    if (written > 0 && written < length)
        (void)!ftruncate(fd, lseek(fd, 0, SEEK_CUR) - (off_t)written);
    close(fd);
    errno = cause;
    return written == length;
}

static bool is_ready_within(int fd, int ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, ms) > 0;
}

bool io_is_ready(int fd)
{
    return is_ready_within(fd, 0);
}

bool io_await(int fd)
{
    while (!is_ready_within(fd, 500))
        if (signals_stop_was_asked()) {
            errno = EINTR;
            return false;
        }
    return true;
}

bool io_read_answer(char *line, size_t size)
{
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 100) <= 0)
        if (signals_stop_was_asked())
            return false;
    ssize_t length = read(STDIN_FILENO, line, size - 1);
    line[MAX(length, 0)] = '\0';
    return length > 0;
}

char *io_last_line(const char *path, size_t tail_bytes)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    g_autofree char *tail = g_malloc0(tail_bytes + 1);
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t length = pread(fd, tail, tail_bytes, MAX(size - (off_t)tail_bytes, 0));
    close(fd);
    /* A machine that crashes may leave NULs at the end of a log. */
    for (ssize_t i = 0; i < length; i++)
        tail[i] = tail[i] ?: '\n';
    char *newline = strrchr(g_strchomp(tail), '\n');
    return *tail ? g_strdup(g_strchug(newline ?: tail)) : NULL;
}
