/* Holds settings on the GPUs that a job uses, and on no others. Which those are is known if the job
 * can see only one, or from a run at the baseline. */
#pragma once

#include "control/gpu_control.h"
#include "job/measure.h"

typedef struct {
    const char *sysroot;
    bool named; /* the user chose the GPUs with --gpus */
    KnobSet knobs;
    bool either;    /* only one of the knobs will be used, and which is chosen later */
    bool by_slurm;  /* the clock, the only knob, is set by a step and not by a guardian */
    Settings fixed; /* those values that are known already, to check early */
    Terms terms;
    Notify notify;
} SessionSpec;

typedef struct ControlSession ControlSession;

/* Stops early, having changed nothing, if no GPU can be controlled. Then it takes over `guardian`,
 * or with NULL starts one, and finishes what killed runs have left. */
ControlSession *session_new(SensorSet *sensors, const SessionSpec *spec, Guardian *guardian,
                            GError **error);

/* Restores all. It can be called again. */
bool session_release(ControlSession *session, GError **error);
void session_free(ControlSession *session);

/* Restores all, and gives up the guardian, for another session to take over. */
Guardian *session_hand_over(ControlSession *session);

/* NULL if Slurm sets the clock. */
Guardian *session_guardian(const ControlSession *session);

/* Whether settings could be applied before the job starts. */
bool session_is_ready(ControlSession *session);

/* Takes the GPUs that runs at the baseline were seen to use. */
bool session_adopt(ControlSession *session, const Usage *usage, bool may_ask, GError **error);

/* The GPUs that have been taken, as a list of GpuControl. */
GPtrArray *session_controls(const ControlSession *session);

/* The first of them, or NULL. */
GpuControl *session_first(const ControlSession *session);

/* For a caller that changes settings while a job runs, in place of session_measure. After each
 * sample it calls session_watch, which fails if the guardian has gone or another user's process has
 * come. */
bool session_watch(ControlSession *session, const Accumulator *so_far, GError **error);
bool session_steer(ControlSession *session, const Settings *settings, GError **error);

/* Why the settings are seen not to hold, or NULL. */
char *session_complaint(const ControlSession *session);

/* As run_measure, under `settings`, on the GPUs that `usage` shows the job to use. A setting that
 * is found not to have held is noted in the run; one that reads back wrongly at once is an error
 * with the code LEASE_NOT_HELD. If the job's GPUs are not known yet, each is changed as soon as the
 * job is seen on it, and the run is marked as held late. */
Run *session_measure(ControlSession *session, const RunSpec *spec, const Settings *settings,
                     const Usage *usage, GError **error);
