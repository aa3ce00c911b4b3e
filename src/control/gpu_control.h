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
    double highest_mhz, first_busy_s; /* while its clock was untouched */
    /* Under load, since the settings were applied. */
    Spread clock_mhz, mem_clock_mhz;
    bool slowed;
    unsigned on_target,
        astray; /* samples at the locked clock, and since then in a row far from it */
} Grip;

void grip_init(Grip *grip, const Gpu *gpu, const Terms *terms);

/* Finds out, changing nothing, whether the GPU has all of these knobs, or with `any` one. */
bool grip_inspect(Grip *grip, const char *sysroot, KnobSet knobs, bool any, GError **error);

/* The value nearest to `wanted` that the GPU can take; a usage error if that is out of range. */
bool grip_snap(const Grip *grip, Knob knob, double wanted, double *value, GError **error);

/* Takes in a fresh reading. */
void grip_observe(Grip *grip);

/* How long a GPU at work has to reach its top clock, when there has been no untouched run. */
#define GRIP_REACH_TOP_WITHIN_S 3.0

/* Whether it is known what to put back. A GPU that has reached its top clock has no ceiling to
 * lose. */
bool grip_can_restore(Grip *grip, Knob knob);

enum { GRIP_NEEDS_STATEMENT = 6 }; /* the code of the error below */

/* Asks what to put back if `may_ask` and there is a terminal, and otherwise says why it must. */
bool grip_demand_statement(Grip *grip, Knob knob, bool may_ask, GError **error);

/* Changes only the knobs that differ from what is applied. Without a guardian it only notes
 * that someone else has applied them. */
bool grip_apply(Grip *grip, Guardian *guardian, const Settings *settings, GError **error);

/* Why the clocks that were measured show that the settings did not hold, or NULL. */
char *grip_complaint(const Grip *grip);

/* The same from reading back the knobs that can be read. */
char *grip_reread(const Grip *grip, const char *sysroot);

/* Whether our clock lock was seen to hold, and then to have been replaced by someone else's. */
bool grip_is_overruled(const Grip *grip);

/* Puts "GPU 0 (name): " before the error's message, and gives false. */
bool grip_blame(const Grip *grip, GError **error);
