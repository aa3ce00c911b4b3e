/* Measures every combination of clocks, caps and parameters, in shuffled blocks. */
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

/* Runs it, or what is left of it, into the lab's store, and restores the GPUs. `failures` counts
 * the measurements that are no data points, those from before it was resumed too. */
bool sweep_run(Sweep *sweep, Experiment *experiment, unsigned *failures, GError **error);
