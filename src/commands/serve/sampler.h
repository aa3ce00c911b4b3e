/* Reads the machine into snapshots. It waits only briefly for a GPU, and takes up GPUs that appear
 * later. */
#pragma once

#include "commands/serve/snapshot.h"
#include "device/meter.h"

typedef struct {
    const char *sysroot;
    const char *gpus; /* as for select_named */
    Meters *meters;
    MetricSet metrics;
    bool occupants;
    bool once; /* energy since the start would mean nothing */
    double interval_s;
    Notify notify;
} SamplerPlan;

typedef struct Sampler Sampler;

/* Fails only if `gpus` names one that no missing driver could explain. */
Sampler *sampler_new(const SamplerPlan *plan, GError **error);
void sampler_free(Sampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)

/* The snapshot holds until the next call. Unless someone is `watching`, slow metrics are left
 * out. */
const Snapshot *sampler_read(Sampler *sampler, bool watching);

#define SAMPLER_GLANCE_S 0.1

/* Reads power where energy needs it, and says whether it does anywhere. */
bool sampler_glance(Sampler *sampler);

/* How long after it was taken a figure still counts as the present. */
static inline double sampler_shelf_life_s(const SamplerPlan *plan)
{
    return 2 * plan->interval_s + 5;
}
