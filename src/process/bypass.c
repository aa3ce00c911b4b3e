#include "process/bypass.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/sysfile.h"
#include "process/forked.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static const double DRAIN_WITHIN_S = 1;

static bool open_terminal(int ends[2], int destination_fd)
{
    char name[64];
    struct termios modes;
    struct winsize size = {.ws_row = 24, .ws_col = 80};
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0 || unlockpt(ends[0]) != 0 || ptsname_r(ends[0], name, sizeof name) != 0 ||
        (ends[1] = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC)) < 0 ||
        tcgetattr(ends[1], &modes) != 0)
        return false;
    cfmakeraw(&modes);
    ioctl(destination_fd, TIOCGWINSZ, &size);
    return tcsetattr(ends[1], TCSANOW, &modes) == 0 && ioctl(ends[1], TIOCSWINSZ, &size) == 0;
}

G_GNUC_NORETURN static void carry(int source_fd, int destination_fd, int copy_fd)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    forked_rename("job-output");
    forked_close_all_but((int[]){source_fd, destination_fd, copy_fd, -1});
    fcntl(copy_fd, F_SETFL, O_NONBLOCK);
    char bytes[16384];
    int failure = 0;
    for (ssize_t count; (count = read(source_fd, bytes, sizeof bytes)) > 0;) {
        G_GNUC_UNUSED ssize_t copied = write(copy_fd, bytes, count);
        if (io_write(destination_fd, bytes, count) == (size_t)count)
            continue;
        /* The job should learn that its reader has gone, but not die of a full disk. */
        if (errno == EPIPE)
            break;
        failure = errno;
    }
    _exit(failure);
}

bool bypass_open(Bypass *bypass, int destination_fd, int copy_fd, GError **error)
{
    int ends[2] = {-1, -1};
    bool opened =
        isatty(destination_fd) ? open_terminal(ends, destination_fd) : pipe2(ends, O_CLOEXEC) == 0;
    *bypass = (Bypass){ends[1], opened ? fork() : -1};
    if (bypass->pid == 0)
        carry(ends[0], destination_fd, copy_fd);
    sysfile_close(&ends[0]);
    return bypass->pid > 0 || error_errno(error, "cannot read the command's output");
}

int bypass_close(Bypass *bypass)
{
    int status = 0;
    sysfile_close(&bypass->fd);
    double until_s = clock_now_s() + DRAIN_WITHIN_S;
    while (bypass->pid > 0 && waitpid(bypass->pid, &status, WNOHANG) == 0 &&
           clock_now_s() < until_s)
        g_usleep(1000);
    bypass->pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}
