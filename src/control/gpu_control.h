/* One GPU under our control: whether it may be changed, changing it, and whether that held. */
#pragma once

#include "control/client.h"
#include "control/settings.h"
#include "optimize/stats.h"

typedef struct {
    const Gpu *gpu;
    bool taken;
    KnobSet usable;              /* those of the wanted knobs that it has */
    KnobState found[KNOB_COUNT]; /* of those */
    Terms terms;                 /* the user's, plus what the GPU has shown */
    Settings applied;
    double applied_at_s;
    double highest_mhz, first_busy_s; /* while its clock was at the baseline */
    /* Under load, since the settings were applied. */
    Spread clock_mhz, mem_clock_mhz;
    bool slowed;
    unsigned on_target,
        astray; /* samples at the locked clock, and since then in a row far from it */
} GpuControl;

void gpu_control_init(GpuControl *control, const Gpu *gpu, const Terms *terms);

/* Finds out, changing nothing, whether the GPU has all of these knobs, or with `any` one. */
bool gpu_control_inspect(GpuControl *control, const char *sysroot, KnobSet knobs, bool any,
                         GError **error);

/* The value nearest to `wanted` that the GPU can take; a usage error if that is out of range. */
bool gpu_control_snap(const GpuControl *control, Knob knob, double wanted, double *value,
                      GError **error);

/* Takes in a fresh reading. */
void gpu_control_observe(GpuControl *control);

/* How long a GPU at work has to reach its top clock, when there has been no baseline run. */
#define GPU_CONTROL_REACH_TOP_WITHIN_S 3.0

/* Whether it is known what to put back. A GPU that has reached its top clock has no ceiling to
 * lose. */
bool gpu_control_can_restore(GpuControl *control, Knob knob);

enum { GPU_CONTROL_NEEDS_STATEMENT = 6 }; /* the code of the error below */

/* Asks what to put back if `may_ask` and there is a terminal, and otherwise says why it must. */
bool gpu_control_demand_statement(GpuControl *control, Knob knob, bool may_ask, GError **error);

/* Changes only the knobs that differ from what is applied. Without a guardian it only notes
 * that someone else has applied them. */
bool gpu_control_apply(GpuControl *control, Guardian *guardian, const Settings *settings,
                       GError **error);

/* Why the clocks that were measured show that the settings did not hold, or NULL. */
char *gpu_control_complaint(const GpuControl *control);

/* The same from reading back the knobs that can be read. */
char *gpu_control_reread(const GpuControl *control, const char *sysroot);

/* Whether our clock lock was seen to hold, and then to have been replaced by someone else's. */
bool gpu_control_is_overruled(const GpuControl *control);

/* Sets an error that names the GPU, and gives false. */
bool gpu_control_fail(const GpuControl *control, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Puts "GPU 0 (name): " before the error's message, and gives false. */
bool gpu_control_blame(const GpuControl *control, GError **error);
