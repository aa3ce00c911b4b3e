/* The program for which a guardian acts, and its job, as /proc shows them. */
#pragma once

#include "guardian/journal.h"

#define JOB_VARIABLE "GPUGAUGE_JOB"

bool controller_is_alive(const Controller *controller);

/* Ends the processes that have the job's mark and the controller's user: TERM, and then KILL.
 * The job's reaper does this too, but may have been killed with the controller. */
void controller_end_job(const Controller *controller);
