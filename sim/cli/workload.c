#include "cli/workload.h"

static const char *refusal(SimGpu *gpu, const Client *client)
{
    const Config *config = &gpu->config;
    Client others[MAX_CLIENTS];
    bool taken = false;
    for (unsigned i = sim_gpu_clients(gpu, others); i-- > 0;)
        taken |= others[i].lists != LIST_GRAPHICS;
    if (client->lists == LIST_COMPUTE && config->compute_mode == COMPUTE_PROHIBITED)
        return "its compute mode prohibits computing";
    if (client->lists == LIST_COMPUTE && config->compute_mode == COMPUTE_EXCLUSIVE && taken)
        return "it is busy, and its compute mode is exclusive";
    if (sim_gpu_used_mib(gpu) + client->memory_mib > config->memory_mib - config->reserved_mib)
        return "out of memory";
    return NULL;
}

Job *workload_join(SimGpu *gpu, const Plan *plan, uint64_t id, bool working, GError **error)
{
    sim_gpu_lock(gpu);
    const char *cause = refusal(gpu, &plan->client);
    Job *job = cause ? NULL : sim_gpu_join(gpu, id, plan->client, &plan->load);
    if (job)
        sim_gpu_set_working(gpu, job, working);
    sim_gpu_unlock(gpu);
    if (!job)
        error_set(error, ERROR_FAILED, "GPU %u: %s", gpu->index, cause ?: "too many workloads");
    return job;
}

void workload_leave(SimGpu *gpu, Job *job)
{
    sim_gpu_lock(gpu);
    sim_gpu_leave(gpu, job);
    sim_gpu_unlock(gpu);
}
