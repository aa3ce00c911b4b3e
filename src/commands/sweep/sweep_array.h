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

/* The script, with the line that submits it as a comment. */
char *sweep_array_script(const Sweep *sweep, const ArraySpec *spec, GError **error);

/* Submits the blocks that are neither whole nor under way. Unless detached it waits for them, and
 * fails if any is then missing. It gives a lab that has only the store and the experiment. */
Experiment *sweep_array_run(const Sweep *sweep, const ArraySpec *spec, unsigned *failures,
                            GError **error);
