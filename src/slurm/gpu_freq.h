/* Sets the clock of this node's allocated GPUs without privilege: Slurm holds a clock for as long
 * as a step that asked for it lasts. It may also accept that and do nothing, or fail to reset the
 * clock afterwards, so what it did is read back. */
#pragma once

#include "device/gpus.h"

typedef struct GpuFreq GpuFreq;

/* Notes how the allocation's GPUs stand, and changes nothing. It fails where Slurm's way is known
 * not to work. `insist` leaves out the doubts about application clocks, which a site's own script
 * may not use. */
GpuFreq *gpu_freq_new(const Gpus *gpus, bool insist, Notify notify, GError **error);

/* Asks for a lower clock for a moment, and fails, having released it, if no GPU shows that. */
bool gpu_freq_try(GpuFreq *freq, GError **error);

/* Unknown asks for the baseline. */
bool gpu_freq_set(GpuFreq *freq, double mhz, GError **error);

/* Ends the step and puts the clocks back. An error says what is left, and the line that fixes it.
 * It can be called again. */
bool gpu_freq_release(GpuFreq *freq, GError **error);

/* Release it first. */
void gpu_freq_free(GpuFreq *freq);

/* srun's option for this clock, in the form that this site's Slurm needs. */
Label gpu_freq_option(double mhz);

/* What to do about a clock that was asked for and did not hold. */
const char *gpu_freq_advice(const GpuFreq *freq);
