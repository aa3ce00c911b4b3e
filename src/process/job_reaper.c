#include "process/job_reaper.h"

#include "base/clock.h"
#include "base/signals.h"
#include "process/forked.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const double KILL_AFTER_S = 1;

typedef struct {
    double kill_at_s; /* INFINITY until the job is to end */
    pid_t warned[1024];
    size_t warned_count;
} Ending;

G_GNUC_NORETURN static void become_command(const JobSpec *spec, char **environment,
                                           ReaperState *notes)
{
    signals_restore();
    if (spec->bound)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int sources[] = {spec->stdin_fd, spec->stdout_fd, spec->stderr_fd};
    bool ready = !spec->folder || chdir(spec->folder) == 0;
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        ready &= sources[stream] == stream || dup2(sources[stream], stream) >= 0;
    if (ready)
        execvpe(spec->argv[0], spec->argv, environment);
    notes->start_errno = errno;
    _exit(ERROR_NO_SUCH_COMMAND);
}

static bool is_warned(const Ending *ending, pid_t pid)
{
    for (size_t i = 0; i < ending->warned_count; i++)
        if (ending->warned[i] == pid)
            return true;
    return false;
}

/* KILL goes only to our own children, whose ids cannot be reused. Theirs then become ours. */
static void end_if_ours(int pid, int folder, void *data)
{
    Ending *ending = data;
    pid_t parent = forked_parent_of(folder, pid);
    if (clock_now_s() >= ending->kill_at_s) {
        if (parent == getpid())
            kill(pid, SIGKILL);
    } else if ((parent == getpid() || is_warned(ending, parent)) && !is_warned(ending, pid) &&
               ending->warned_count < G_N_ELEMENTS(ending->warned)) {
        ending->warned[ending->warned_count++] = pid;
        kill(pid, SIGTERM);
    }
}

/* False once there is no child left. */
static bool reap(ReaperState *notes)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        notes->ended_s = clock_now_s();
        if (pid != notes->command)
            continue;
        notes->wait_status = status;
        notes->command_ended = true;
    }
    return pid == 0;
}

static void tend(const JobSpec *spec, ReaperState *notes, pid_t parent, const sigset_t *all)
{
    Ending ending = {.kill_at_s = INFINITY};
    while (reap(notes)) {
        bool is_ending = isfinite(ending.kill_at_s);
        if (is_ending)
            forked_each_number("/proc", end_if_ours, &ending);
        else if (notes->command_ended && spec->leave_detached)
            return;
        if (notes->command_ended && !atomic_exchange(&notes->has_survivors, true) &&
            getppid() == parent)
            kill(parent, SIGCHLD);
        int number = sigtimedwait(all, NULL, is_ending ? &(struct timespec){0, 20000000} : NULL);
        if (number == REAPER_END_JOB && !is_ending)
            ending.kill_at_s = clock_now_s() + KILL_AFTER_S;
        else if (number > 0 && number < (int)G_N_ELEMENTS(notes->heard_s))
            notes->heard_s[number] = clock_now_s();
    }
}

G_GNUC_NORETURN static void become_reaper(const JobSpec *spec, char **environment,
                                          ReaperState *notes, pid_t parent)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_PDEATHSIG, spec->bound ? REAPER_END_JOB : SIGKILL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    notes->started_s = clock_now_s();
    pid_t command = getppid() == parent ? fork() : -1;
    if (command == 0)
        become_command(spec, environment, notes);
    notes->command = command;
    if (command < 0)
        notes->start_errno = errno;
    forked_rename("job-reaper");
    forked_close_all_but((int[]){-1});
    tend(spec, notes, parent, &all);
    _exit(0);
}

static char **environment_of(const JobSpec *spec)
{
    char **environment = g_get_environ();
    for (char **variable = spec->variables; variable && *variable; variable++) {
        g_auto(GStrv) parts = g_strsplit(*variable, "=", 2);
        environment = g_environ_setenv(environment, parts[0], parts[1], TRUE);
    }
    return environment;
}

pid_t job_reaper_start(const JobSpec *spec, ReaperState *notes)
{
    g_auto(GStrv) environment = environment_of(spec);
    /* The pipe ends when the command has been executed, or has given up. */
    int started[2];
    if (pipe2(started, O_CLOEXEC) != 0)
        return -1;
    pid_t parent = getpid(), reaper = fork();
    if (reaper == 0)
        become_reaper(spec, environment, notes, parent);
    int cause = errno;
    close(started[1]);
    char byte;
    while (read(started[0], &byte, 1) < 0 && errno == EINTR) {
    }
    close(started[0]);
    errno = cause;
    return reaper;
}
