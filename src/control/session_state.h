/* What hold.c, which takes and restores GPUs, shares with hold_run.c, which sees one run through.
 */
#pragma once

#include "control/session.h"
#include "slurm/gpu_freq.h"

struct Hold {
    Rig *rig;
    HoldSpec spec;
    Guardian *guardian;
    GpuFreq freq;
    Grip *grips; /* one for each of the rig's GPUs */
};

/* Whether the job can see this GPU and no other. */
bool hold_is_only_one(const Hold *hold, const Grip *grip);

/* Both look for strangers, unless sharing is allowed: in the last reading, and in a run. */
bool hold_check_alone(const Hold *hold, const Grip *grip, GError **error);
bool hold_is_intruded(const Hold *hold, Evidence evidence);

bool hold_take(Hold *hold, Grip *grip, GError **error);

/* Whether its clock is to be set, while it is not known what to put back. */
bool hold_lacks_statement(const Hold *hold, Grip *grip);

/* It does nothing unless Slurm sets the clock. */
bool hold_ask_slurm(Hold *hold, const Settings *settings, GError **error);

/* As grip_complaint, with what to do about it if that is known. */
char *hold_complaint_about(const Hold *hold, const Grip *grip);
