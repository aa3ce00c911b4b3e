/* A step of our own in the allocation, beside the job's, which lasts until its stdin ends. So it
 * ends with us, however we end. */
#pragma once

#include "base/error.h"

enum { STEP_LINE_LIMIT_KIB = 64 };

typedef struct Step Step;

/* Its tasks see all of the allocation's GPUs on their node. `variable` is NAME=VALUE, or NULL. */
Step *step_start(char **srun_options, char **argv, const char *variable, GError **error);

/* Ends its stdin, and waits for it. */
void step_free(Step *step);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Step, step_free)

/* As step_start, but srun is started only if we die before step_dismiss. NULL on failure. */
Step *step_defer(char **srun_options, char **argv, const char *variable);
void step_dismiss(Step *step);

/* What srun --version prints, or NULL. */
char *step_srun_version(void);

/* To every task. */
void step_send(Step *step, const char *line);

/* The next line from any task; NULL at the step's end or if none has come by monotonic time
 * `until_s`. A line past the limit is an error, and ends the step. */
char *step_read_line(Step *step, double until_s, GError **error);

bool step_is_alive(const Step *step);
