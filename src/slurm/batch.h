/* Job arrays. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *job_name;
    const char *task_name; /* the logs are FOLDER/TASK_NAME-INDEX.log */
    const char *user_options;
    const bool *wanted; /* for each index; NULL for all */
    unsigned count;
    const char *script, *folder; /* the script gets the folder as its argument */
} BatchSpec;

/* The user's options win, but of their --array only the limit after % is kept. Unless they ask for
 * GPUs, one is asked for. */
char **batch_sbatch_line(const BatchSpec *spec, GError **error);

/* Whether Slurm can give each task a log in this folder. If not, all share TASK_NAME.log. */
bool batch_names_logs(const char *folder);

/* "0-3,7" */
char *batch_ranges(const bool *wanted, unsigned count);

/* The job's id, with ";CLUSTER" if it went to another. */
char *batch_submit(char **sbatch_line, GError **error);

/* Marks the indices, below `count`, of the tasks of these jobs that are still waiting or running.
 */
bool batch_find_active(char **job_ids, bool *active, unsigned count, GError **error);
