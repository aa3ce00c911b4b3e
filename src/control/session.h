/* Holds settings on the GPUs that a job uses, and on no others. Which those are is known if the job
 * can see only one, or from an untouched run. */
#pragma once

#include "control/gpu_control.h"
#include "job/totals.h"

typedef struct {
    const char *sysroot;
    bool named; /* the user chose the GPUs with --gpus */
    KnobSet knobs;
    bool either;    /* only one of the knobs will be used, and which is chosen later */
    bool by_slurm;  /* the clock, the only knob, is set by a step and not by a guardian */
    Settings fixed; /* those values that are known already, to check early */
    Terms terms;
    Notify notify;
} HoldSpec;

typedef struct Hold Hold;

/* Stops early, having changed nothing, if no GPU can be controlled. Then it takes over `guardian`,
 * or with NULL starts one, and finishes what killed runs have left. */
Hold *hold_new(Rig *rig, const HoldSpec *spec, Guardian *guardian, GError **error);

/* Restores all. It can be called again. */
bool hold_release(Hold *hold, GError **error);
void hold_free(Hold *hold);

/* Restores all, and gives up the guardian, for another hold to take over. */
Guardian *hold_hand_over(Hold *hold);

/* NULL if Slurm sets the clock. */
Guardian *hold_guardian(const Hold *hold);

/* Whether settings could be applied before the job starts. */
bool hold_is_ready(Hold *hold);

/* Takes the GPUs that untouched runs were seen to use. */
bool hold_adopt(Hold *hold, const Usage *usage, bool may_ask, GError **error);

/* The GPUs that have been taken, as a list of Grip. */
GPtrArray *hold_grips(const Hold *hold);

/* The first of them, or NULL. */
Grip *hold_first(const Hold *hold);

/* For a caller that changes settings while a job runs, in place of hold_run.h. After each sample
 * it calls hold_watch, which fails if the guardian has gone or a stranger has come. */
bool hold_watch(Hold *hold, const Sampling *sampling, GError **error);
bool hold_steer(Hold *hold, const Settings *settings, GError **error);

/* Why the settings are seen not to hold, or NULL. */
char *hold_complaint(const Hold *hold);
