/* A user's command and everything that it starts, also processes that detach. It keeps our process
 * group, terminal, stdin and environment, and gets the signals that are sent to us. */
#pragma once

#include "base/signals.h"

#include <sys/types.h>

typedef struct {
    char **argv;
    int stdin_fd, stdout_fd, stderr_fd; /* what the command gets in their place */
    bool leave_detached;                /* it is over when the command itself ends */
    bool bound;       /* none of it may outlive us, or a wait for it that is broken off */
    bool fails_whole; /* if the command fails, what it has left running is ended */
    Notify notify;
    char **variables;   /* NAME=VALUE, added to its environment; may be NULL */
    const char *folder; /* where it runs, or NULL */
} JobSpec;

typedef struct {
    double started_s, ended_s; /* monotonic; exact, however late the caller looks */
    int status;                /* as a shell gives it: 128 + N after signal N */
    int stop_signal;           /* the last request to stop that we were sent, or 0 */
    bool suspended;            /* we were stopped and continued, as by Ctrl-Z and fg */
} JobOutcome;

typedef struct Job Job;

/* Call signals_capture first. A command that cannot be run gives the error code 126 or 127. */
Job *job_start(const JobSpec *spec, GError **error);

/* Processes that are still running are left to run. */
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

/* Waits until monotonic time `until_s`, passing signals on. True as soon as the job is over. */
bool job_wait(Job *job, double until_s);

/* The same in parts, for a caller that waits itself: when to call job_handle at the latest, and
 * that function, which takes each event and gives true once the job is over. */
double job_due_s(const Job *job);
bool job_handle(Job *job, SignalEvent event);

/* Whether the command has ended of itself, and has left processes running. */
bool job_is_lingering(const Job *job);

/* When the last of its processes to end so far did. */
double job_last_exit_s(const Job *job);

/* Makes it over as of `ended_s`, and leaves what is still running to run. */
void job_leave(Job *job, double ended_s);

/* For a caller that has several jobs, and looks for signals itself. */
bool job_is_over(Job *job);

/* Sends TERM to every process of the job, and KILL a second later. Go on waiting for it. */
void job_end(Job *job);

/* Complete once the job is over. */
JobOutcome job_outcome(const Job *job);

bool job_owns(const Job *job, pid_t pid);
