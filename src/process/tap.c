#include "process/tap.h"

#include "base/io.h"
#include "base/signals.h"
#include "base/sysfile.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { LONGEST_LINE = 65536 };

struct Tap {
    int output[2], stop[2];
    int destination_fd;
    TapListener listener;
    void *data;
    GString *line;
    bool overlong;
    GThread *thread;
};

/* A line that is too long is passed on but not shown, since a piece could hold half a number. */
static void end_line(Tap *tap)
{
    if (tap->line->len > 0 && !tap->overlong) {
        g_autofree char *text = g_utf8_make_valid(tap->line->str, (gssize)tap->line->len);
        tap->listener(text, tap->data);
    }
    g_string_truncate(tap->line, 0);
    tap->overlong = false;
}

/* Gives how many bytes it moved, or 0 at the end. */
static size_t pump(Tap *tap)
{
    char bytes[16384];
    ssize_t count = read(tap->output[0], bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++) {
        if (bytes[i] == '\n' || bytes[i] == '\r')
            end_line(tap);
        else if (tap->line->len < LONGEST_LINE)
            g_string_append_c(tap->line, bytes[i]);
        else
            tap->overlong = true;
    }
    if (count <= 0 || io_write(tap->destination_fd, bytes, count) != (size_t)count)
        return 0;
    return count;
}

/* Only what is in the pipe now, since a process that the job left running may write for ever. */
static void drain(Tap *tap)
{
    int waiting = 0;
    ioctl(tap->output[0], FIONREAD, &waiting);
    for (size_t moved = 1; waiting > 0 && moved > 0; waiting -= (int)moved)
        moved = pump(tap);
}

static void *listen_to_job(void *data)
{
    Tap *tap = data;
    struct pollfd watched[] = {{tap->output[0], POLLIN, 0}, {tap->stop[0], POLLIN, 0}};
    for (bool open = true; open;) {
        if (poll(watched, G_N_ELEMENTS(watched), -1) < 0)
            continue;
        if (watched[1].revents)
            drain(tap);
        open = !watched[1].revents && pump(tap) > 0;
    }
    end_line(tap);
    /* If the destination has closed, the job now learns it as it would have without us. */
    if (!watched[1].revents)
        sysfile_close(&tap->output[0]);
    return NULL;
}

Tap *tap_new(int destination_fd, TapListener listener, void *data, GError **error)
{
    g_autoptr(Tap) tap = g_new(Tap, 1);
    *tap = (Tap){{-1, -1}, {-1, -1}, destination_fd, listener, data, g_string_new(""), false, NULL};
    if (pipe2(tap->output, O_CLOEXEC) != 0 || pipe2(tap->stop, O_CLOEXEC) != 0) {
        error_set_errno(error, "cannot read the command's output");
        return NULL;
    }
    tap->thread = g_thread_try_new("tap", listen_to_job, tap, error);
    return tap->thread ? g_steal_pointer(&tap) : NULL;
}

int tap_fd(const Tap *tap)
{
    return tap->output[1];
}

static void take_pipe(void *data)
{
    const Tap *tap = data;
    signals_restore();
    dup2(tap->output[0], STDIN_FILENO);
    dup2(tap->destination_fd, STDOUT_FILENO);
}

/* What the job has left running would die of a closed pipe, so cat carries on for it. */
static void hand_over(Tap *tap)
{
    sysfile_close(&tap->output[1]);
    struct pollfd output = {tap->output[0], 0, 0};
    if (output.fd >= 0 && poll(&output, 1, 0) == 0)
        g_spawn_async(NULL, (char *[]){"cat", NULL}, NULL, G_SPAWN_SEARCH_PATH, take_pipe, tap,
                      NULL, NULL);
}

void tap_free(Tap *tap)
{
    if (tap->thread) {
        io_write(tap->stop[1], "", 1);
        g_thread_join(tap->thread);
        hand_over(tap);
    }
    for (int end = 0; end < 2; end++) {
        sysfile_close(&tap->output[end]);
        sysfile_close(&tap->stop[end]);
    }
    g_string_free(tap->line, TRUE);
    g_free(tap);
}
