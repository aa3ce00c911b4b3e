/* A Slurm job array of gpugauge commands. Each task gets its index and a store of its own as flags.
 * The script, the stores and the logs are all in one folder. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *job_name;
    const char *task_name;      /* a task's files are TASK_NAME-INDEX.db and .log */
    const char *sbatch_options; /* the user's */
    const char *folder;
    const char *working_folder; /* NULL for the one that Slurm chooses */
    char **subcommand;          /* the first words after this program's own name */
    char **flags;
    const char *index_flag;
    char **command; /* what follows "--", or NULL */
    unsigned count;
} JobArraySpec;

typedef struct {
    const char *job_name, *task_name, *sbatch_options;
    char *folder;
    char *script_body;
    unsigned count;
    bool *active; /* for each task, whether it was queued or running at the last refresh */
} JobArray;

/* It borrows the first three members of `spec`, and touches nothing. */
JobArray *job_array_new(const JobArraySpec *spec);
void job_array_free(JobArray *array);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JobArray, job_array_free)

/* The path of a task's "db" or "log". */
char *job_array_task_file(const JobArray *array, unsigned index, const char *extension);

/* For a dry run: prints the script, with the line that submits every task as a comment. */
bool job_array_print(const JobArray *array, GError **error);

/* Submits the tasks that are `wanted`, and gives the job's id, with ";CLUSTER" if it went to
 * another cluster. The user's options win, but of their --array only the limit after % is kept.
 * Unless they ask for GPUs, one is asked for. */
char *job_array_submit(const JobArray *array, const bool *wanted, GError **error);

/* Asks Slurm which tasks of these jobs are `active`. */
bool job_array_refresh(JobArray *array, char **job_ids, GError **error);

/* Calls `refresh` and then `update` after ever longer pauses, until `update` says that no task is
 * left to wait for. `refresh` may fail a few times in a row, as when the controller restarts. */
bool job_array_wait(bool (*refresh)(void *data, GError **error),
                    bool (*update)(void *data, bool *is_done, GError **error), void *data,
                    GError **error);

/* The indices that are `wanted`, as "0-3,7". NULL wants them all. */
char *job_array_ranges(const bool *wanted, unsigned count);
