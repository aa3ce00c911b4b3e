/* The series of jobs and of processes. Users decide how many there are, so each GPU lists only
 * those that hold the most memory, and counts the rest. */
#pragma once

#include "commands/serve/snapshot.h"

enum { OCCUPANTS_MOST_PER_GPU = 32 };

/* A job is a Slurm job or a container. Its sum is unknown if one of its processes' parts is. */
void occupants_append_jobs(GString *out, const Snapshot *snapshot);

void occupants_append_processes(GString *out, const Snapshot *snapshot);
