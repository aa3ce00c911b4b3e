/* A sweep as a Slurm job array. Chips differ by more than the effects that are measured, so each
 * task runs one whole block on one allocation. */
#pragma once

#include "commands/sweep/sweep.h"

typedef struct {
    const char *sbatch_options;
    char **task_flags; /* the sweep's own flags, as each task needs them */
    const char *store_path;
    bool detach;
    Notify notify;
} ArraySpec;

/* Prints the script, with the line that submits it as a comment. */
bool sweep_array_print(const Sweep *sweep, const ArraySpec *spec, GError **error);

/* Submits the blocks that are neither whole nor under way. Unless detached it waits for them, and
 * fails if any is then missing. The Experiment that it gives has only a store and an id. */
Experiment *sweep_array_run(const Sweep *sweep, const ArraySpec *spec, unsigned *failures,
                            GError **error);
