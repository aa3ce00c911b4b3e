/* What the live tuner tells of itself: its status, and at the end its result. */
#pragma once

#include "optimize/live_state.h"

/* Once all of the job is in the account. */
LiveResult live_result(const Live *live);
