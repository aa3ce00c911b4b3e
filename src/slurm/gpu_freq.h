/* Sets the clock of this node's allocated GPUs without privilege: Slurm holds a clock for as long
 * as a step that asked for it lasts, and then resets it. It may also accept that and do nothing. */
#pragma once

#include "slurm/step.h"

/* Zero-initialise it. */
typedef struct {
    Step *step;
    double mhz, gpus;
} GpuFreq;

/* Unknown ends the step. */
bool gpu_freq_set(GpuFreq *freq, double mhz, GError **error);

#define GPU_FREQ_ADVICE                                                                        \
    "Slurm accepted --gpu-freq and changed nothing: ask the administrator for a slurmd built " \
    "with "                                                                                    \
    "NVML and AutoDetect=nvml in gres.conf, or for the sudoers line that 'gpugauge doctor' gives"
