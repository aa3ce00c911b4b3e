/* A step on this node that does nothing but ask for a clock, with srun --gpu-freq. */
#pragma once

#include "base/units.h"
#include "slurm/step.h"

typedef struct {
    double mhz;
    Label memory; /* what follows "memory=", or "" to leave that out */
    double gpus;  /* how many the job has on this node, or unknown */
} ClockRequest;

/* Returns once it runs, by when Slurm has set the clock. Slurm resets that, if it is going to,
 * before step_free returns. */
Step *clock_step_start(ClockRequest request, GError **error);

/* A brief step that runs only if we die before step_dismiss. NULL if it cannot be arranged. */
Step *clock_step_after_death(ClockRequest request);
