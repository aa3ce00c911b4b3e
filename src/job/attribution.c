#include "job/attribution.h"

/* Well above what a desktop or an idle GPU's noise does to a mean. */
static const double BUSIER_POINTS = 20, BUSIER_FACTOR = 1.25, BUSIER_WATTS = 10;

static bool is_active_alone(Evidence evidence)
{
    return evidence & SEEN_ACTIVITY && !(evidence & SEEN_OTHER);
}

static bool is_used(const GpuUse *use, Attribution how)
{
    switch (how) {
    case BY_PROCESS:
        /* A job may set its own CUDA_VISIBLE_DEVICES, so its process outweighs ours. */
        return use->evidence & SEEN_JOB ||
               (use->visible && is_active_alone(use->evidence) && !(use->evidence & SEEN_LIST));
    case BY_ACTIVITY:
        return use->visible &&
               (use->evidence & (SEEN_OUTSIDE | SEEN_UNTRACED) || is_active_alone(use->evidence));
    default:
        return use->visible;
    }
}

Attribution attribution_decide(GpuUse *uses, size_t count)
{
    Attribution how = BY_DEFAULT;
    for (size_t i = 0; i < count; i++) {
        if (uses[i].evidence & SEEN_JOB)
            how = BY_PROCESS;
        else if (how == BY_DEFAULT && is_used(&uses[i], BY_ACTIVITY))
            how = BY_ACTIVITY;
    }
    for (size_t i = 0; i < count; i++)
        uses[i].used = is_used(&uses[i], how);
    return how;
}

/* Where the job's own processes show, ids do not mislead, so an outside process is not its. */
bool attribution_is_shared(Evidence evidence, Attribution how)
{
    return evidence & SEEN_OTHER || (how == BY_PROCESS && evidence & SEEN_OUTSIDE);
}

bool attribution_is_doubtful(Evidence evidence, Attribution how)
{
    return evidence & SEEN_UNTRACED || !(evidence & SEEN_LIST) ||
           (how != BY_PROCESS && evidence & SEEN_OUTSIDE);
}

bool attribution_is_busier(double util_before, double util, double power_before, double power)
{
    return util >= util_before + BUSIER_POINTS ||
           power >= power_before * BUSIER_FACTOR + BUSIER_WATTS;
}
