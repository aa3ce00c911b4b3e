/* Measures every combination of clocks, caps and parameters, in shuffled blocks: here, or as a
 * Slurm job array. */
#pragma once

#include "commands/sweep/plan.h"
#include "experiment/trial.h"

typedef struct {
    char *clocks, *caps, **params, *repeats, *block;
    gboolean fresh, no_warmup;
    TrialFlags trial;
} SweepFlags;

typedef struct {
    Settings fixed;
    Axis clocks, caps;
    GPtrArray *param_sets, *commands; /* of char **, alike in length */
    unsigned repeats, first_block;
    bool fresh, warm_up;
    bool is_task; /* it is one block of a job array */
    RunSpec run;
} Sweep;

/* `fixed` is held at every point. */
Sweep *sweep_new(const SweepFlags *flags, const Settings *fixed, char **command, Notify notify,
                 GError **error);
void sweep_free(Sweep *sweep);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sweep, sweep_free)

KnobSet sweep_knobs(const Sweep *sweep);

/* Runs it, or what is left of it, into the experiment's store, and restores the GPUs. `failures`
 * counts the measurements that failed or did not hold their setting, those from before it was
 * resumed too. */
bool sweep_run(Sweep *sweep, Experiment *experiment, unsigned *failures, GError **error);

typedef struct {
    const char *sbatch_options;
    char **task_flags; /* the sweep's own flags, as each task needs them */
    const char *store_path;
    bool detach;
    Notify notify;
} SlurmOptions;

/* Prints the script, with the line that submits it as a comment. */
bool sweep_array_print(const Sweep *sweep, const SlurmOptions *spec, GError **error);

/* Submits the blocks that are neither whole nor under way. Unless detached it waits for them, and
 * fails if any is then missing. The Experiment that it gives has only a store and an id. */
Experiment *sweep_array_run(const Sweep *sweep, const SlurmOptions *spec, unsigned *failures,
                            GError **error);
