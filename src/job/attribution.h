/* Which GPUs a job used, decided from what was seen on each. */
#pragma once

#include "device/reading.h"

typedef enum {
    SEEN_JOB = OWNER_JOB, /* these four stand for a process of that owner at work */
    SEEN_OTHER = OWNER_OTHER,
    SEEN_OUTSIDE = OWNER_OUTSIDE,
    SEEN_UNTRACED = OWNER_UNTRACED,
    SEEN_ACTIVITY = 16, /* it became busier */
    SEEN_LIST = 32,     /* its processes can be listed */
} Evidence;

typedef enum { BY_PROCESS, BY_ACTIVITY, BY_DEFAULT } Attribution;

typedef struct {
    bool visible; /* by the job's environment */
    Evidence evidence;
    bool used; /* the verdict */
} GpuUse;

/* BY_DEFAULT means that it cannot tell, and has taken all that are visible. */
Attribution attribution_decide(GpuUse *uses, size_t count);

/* Whether someone else certainly computed on a GPU, and whether someone may have. */
bool attribution_is_shared(Evidence evidence, Attribution how);
bool attribution_is_doubtful(Evidence evidence, Attribution how);

/* Whether mean utilisation or power during a job is well above what it was before. */
bool attribution_is_busier(double util_before, double util, double power_before, double power);
