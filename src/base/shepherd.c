#include "base/shepherd.h"

#include "base/clock.h"
#include "base/signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* These are forks of a program with threads: they may make system calls, and little else. */

G_GNUC_NORETURN static void become_command(const JobSpec *spec, ShepherdNotes *notes)
{
    signals_restore();
    if ((spec->stdout_fd == STDOUT_FILENO || dup2(spec->stdout_fd, STDOUT_FILENO) >= 0) &&
        (spec->stderr_fd == STDERR_FILENO || dup2(spec->stderr_fd, STDERR_FILENO) >= 0))
        execvp(spec->argv[0], spec->argv);
    notes->start_errno = errno;
    _exit(ERROR_NO_SUCH_COMMAND);
}

static void reap(const JobSpec *spec, ShepherdNotes *notes, pid_t parent)
{
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        notes->ended_s = clock_now_s();
        if (pid != notes->command)
            continue;
        notes->wait_status = status;
        notes->command_ended = true;
        if (spec->leave_detached)
            return;
        kill(parent, SIGCHLD);
    }
}

/* A copy of a pipe that stayed open here would hide its end from the job or from its reader. */
static void close_descriptors(void)
{
    int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    _Alignas(struct dirent64) char entries[4096];
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            int fd = (int)strtol(entry->d_name, NULL, 10);
            if (fd != folder)
                close(fd);
            at += entry->d_reclen;
        }
    close(folder);
}

G_GNUC_NORETURN static void become_shepherd(const JobSpec *spec, ShepherdNotes *notes, pid_t parent,
                                            int started_fd)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "job-shepherd");

    notes->started_s = clock_now_s();
    pid_t command = getppid() == parent ? fork() : -1;
    if (command == 0)
        become_command(spec, notes);
    notes->command = command;
    if (command < 0)
        notes->start_errno = errno;
    close(started_fd);
    close_descriptors();
    reap(spec, notes, parent);
    _exit(0);
}

pid_t shepherd_start(const JobSpec *spec, ShepherdNotes *notes)
{
    /* The pipe ends when the command has been executed, or has given up. */
    int started[2];
    if (pipe2(started, O_CLOEXEC) != 0)
        return -1;
    pid_t parent = getpid(), shepherd = fork();
    if (shepherd == 0)
        become_shepherd(spec, notes, parent, started[1]);
    int cause = errno;
    close(started[1]);
    char byte;
    while (read(started[0], &byte, 1) < 0 && errno == EINTR) {
    }
    close(started[0]);
    errno = cause;
    return shepherd;
}
