/* The process between us and a job. As a subreaper it inherits every orphan of the job, so the job
 * is exactly its descendants, and it notes the times while we may be busy with a slow sensor. */
#pragma once

#include "process/job.h"

#include <signal.h>
#include <stdatomic.h>

/* Asks it to end the job: TERM to each process, and KILL a second later. */
#define REAPER_END_JOB SIGRTMIN

/* In memory that both processes share. The job reaper sends SIGCHLD when it sets `has_survivors`.
 */
typedef struct {
    pid_t command;
    int start_errno;
    double started_s, ended_s;
    int wait_status;
    atomic_bool command_ended, has_survivors;
    /* When it was last sent each signal. That shows one sent to the whole process group. */
    _Atomic double heard_s[SIGSYS];
} ReaperState;

/* Gives the job reaper's pid once the command runs or has failed to; -1 with errno if there is
 * none. It exits when the job is over, or when we do. */
pid_t job_reaper_start(const JobSpec *spec, ReaperState *notes);
