/* Job arrays. */
#pragma once

#include "base/error.h"

/* The command line that submits `script` with the argument `folder`, where the logs go too. The
 * user's options win, but of their --array only the limit after % is kept. Unless they ask for
 * GPUs, one is asked for. */
char **batch_sbatch_line(const char *user_options, const char *indices, const char *script,
                         const char *folder, GError **error);

/* The job's id, with ";CLUSTER" if it went to another. */
char *batch_submit(char **sbatch_line, GError **error);

/* Marks the indices, below `count`, of the tasks of these jobs that are still waiting or running.
 */
bool batch_find_active(char **job_ids, bool *active, unsigned count, GError **error);
