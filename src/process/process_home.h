/* The Slurm job and the container that a process belongs to. */
#pragma once

#include <sys/types.h>

/* Each is "" if there is none. They hold only letters and digits. */
typedef struct {
    char slurm_job[24];
    char container[13]; /* the beginning of its id, as Docker shows it */
} ProcessHome;

ProcessHome process_home(const char *sysroot, pid_t pid);

/* From the text of /proc/PID/cgroup. */
ProcessHome process_home_parse(const char *cgroups);
