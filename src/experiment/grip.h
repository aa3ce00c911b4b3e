/* One GPU under our control: whether it may be changed, changing it, and whether that held. */
#pragma once

#include "control/guardian.h"
#include "experiment/settings.h"
#include "measure/stats.h"

typedef struct {
    const Gpu *gpu;
    bool taken;
    KnobState found[KNOB_COUNT]; /* of the knobs that are wanted */
    Terms terms;                 /* the user's, plus what the GPU has shown */
    Settings applied;
    double applied_at_s;
    double highest_mhz, first_busy_s; /* while its clock was untouched */
    Spread clock_mhz;                 /* under load, since the settings were applied */
    bool slowed;
} Grip;

void grip_init(Grip *grip, const Gpu *gpu, const Terms *terms);

/* Finds out, changing nothing, whether the GPU has these knobs. */
bool grip_inspect(Grip *grip, const char *sysroot, KnobSet knobs, GError **error);

/* The value nearest to `wanted` that the GPU can take; a usage error if that is out of range. */
bool grip_snap(const Grip *grip, Knob knob, double wanted, double *value, GError **error);

/* Takes in a fresh reading. */
void grip_observe(Grip *grip);

/* Whether it is known what to put back. A GPU that has reached its top clock has no ceiling to
 * lose. */
bool grip_can_restore(Grip *grip, Knob knob);

/* Asks what to put back if `may_ask` and there is a terminal, and otherwise says why it must. */
bool grip_demand_statement(Grip *grip, Knob knob, bool may_ask, GError **error);

/* Changes only the knobs that differ from what is applied. */
bool grip_apply(Grip *grip, Guardian *guardian, const Settings *settings, GError **error);

/* Why the clock that was measured shows that the setting did not hold, or NULL. */
char *grip_complaint(const Grip *grip);

/* Puts "GPU 0 (name): " before the error's message, and gives false. */
bool grip_blame(const Grip *grip, GError **error);
