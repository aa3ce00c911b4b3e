/* What hold.c, which takes and restores GPUs, shares with hold_run.c, which sees one run through.
 */
#pragma once

#include "control/session.h"
#include "slurm/gpu_freq.h"

struct ControlSession {
    SensorSet *sensors;
    SessionSpec spec;
    Guardian *guardian;
    GpuFreq freq;
    GpuControl *controls; /* one for each of the sensor set's GPUs */
};

/* Whether the job can see this GPU and no other. */
bool session_is_only_one(const ControlSession *session, const GpuControl *control);

/* Unless sharing is allowed, fails if the last reading shows another user's process. */
bool session_check_alone(const ControlSession *session, const GpuControl *control, GError **error);

/* Whether a run has shown another user's process, and sharing is not allowed. */
bool session_is_intruded(const ControlSession *session, Evidence evidence);

bool session_take(ControlSession *session, GpuControl *control, GError **error);

/* Whether its clock is to be set, while it is not known what to put back. */
bool session_lacks_statement(const ControlSession *session, GpuControl *control);

/* It does nothing unless Slurm sets the clock. */
bool session_ask_slurm(ControlSession *session, const Settings *settings, GError **error);

/* As gpu_control_complaint, with what to do about it if that is known. */
char *session_complaint_about(const ControlSession *session, const GpuControl *control);
