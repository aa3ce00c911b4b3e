/* The work of `run`: repeats of one job under one set of settings. */
#pragma once

#include "experiment/experiment.h"
#include "job/series.h"

/* Stops after a run that fails or is interrupted, and restores the GPUs. Warm-ups are untouched.
 * `settings` becomes what the GPU could take. */
Series *repeat_run(Experiment *experiment, const RunSpec *spec, Settings *settings,
                   unsigned warmups, unsigned repeats, GError **error);
