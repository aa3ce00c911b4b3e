/* One measured run under held settings. If the job's GPUs are not known yet, each is changed as
 * soon as the job is seen on it, and the run is marked as held late. */
#pragma once

#include "control/session.h"

/* As run_measure, under `settings`, on the GPUs that `usage` shows the job to use. A setting that
 * is found not to have held is noted in the run; one that reads back wrongly at once is an error
 * with the code LEASE_NOT_HELD. */
Run *session_measure(ControlSession *session, const RunSpec *spec, const Settings *settings,
                     const Usage *usage, GError **error);
