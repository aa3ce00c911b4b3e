/* What /proc says of a process. One that has ended, or is hidden, is unknown. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* The program as it was called, such as "./train"; NULL if unknown. */
char *process_name(const char *sysroot, pid_t pid);

/* The same with its arguments, and blanks between them. */
char *process_command_line(const char *sysroot, pid_t pid);

/* The same as words, or NULL. */
char **process_arguments(pid_t pid);

/* Its real user, or (uid_t)-1. */
uid_t process_uid(const char *sysroot, pid_t pid);

/* Whether it is in a PID namespace below ours. */
bool process_is_contained(pid_t pid);

/* The user's name, or the number if it has none; NULL for (uid_t)-1. */
char *process_user_name(uid_t uid);

typedef struct {
    pid_t parent, group;
    double started_s; /* since boot, rounded down to a clock tick */
    bool ended;       /* it only waits to be reaped */
} ProcessStat;

/* The processor time that it has used, in seconds. */
double process_cpu_s(const char *sysroot, pid_t pid);

bool process_stat(pid_t pid, ProcessStat *stat);

/* `started_s` tells it from a later process that has the same id. */
bool process_is_alive(pid_t pid, double started_s);

/* Now, on the scale of ProcessStat.started_s. */
double process_clock_s(void);

bool process_descends_from(pid_t pid, pid_t ancestor);

/* The living descendants of a process, as pid_t. */
GArray *process_descendants(pid_t ancestor);

/* The environment that it started with, or NULL. */
char **process_environment(const char *sysroot, pid_t pid);

/* The value of a variable in the environment that it started with, or NULL. */
char *process_variable(const char *sysroot, pid_t pid, const char *name);

/* This machine's name: Slurm's for it, if we are in a job. */
const char *process_host_name(void);
