/* Carries a job's output to its destination in a process of its own, which outlives us, so that the
 * job runs on whatever becomes of us. We get a copy, unless we fall far behind. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct {
    int fd; /* for the job to write to */
    pid_t pid;
} Bypass;

#define BYPASS_NONE ((Bypass){-1, 0})

/* The job writes to a terminal that changes no byte if the destination is a terminal, and else to
 * a pipe. */
bool bypass_open(Bypass *bypass, int destination_fd, int copy_fd, GError **error);

/* Waits a moment for the rest of the output to pass. Gives the errno of a write that failed, or 0.
 */
int bypass_close(Bypass *bypass);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Bypass, bypass_close)
