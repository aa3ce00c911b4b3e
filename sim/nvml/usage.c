/* Memory, and the processes that hold it. */
#include "nvml/call.h"

#include <math.h>
#include <string.h>

static bool is_forbidden(const Handle *handle)
{
    return handle->gpu->config.mig == MIG_ON && handle->slot == WHOLE_GPU &&
           !call_is_privileged(handle->gpu);
}

static unsigned select_clients(const Handle *handle, uint32_t lists, Client *clients)
{
    unsigned all = sim_gpu_clients(handle->gpu, clients), count = 0;
    for (unsigned i = 0; i < all; i++)
        if (clients[i].lists & lists &&
            (handle->slot == WHOLE_GPU || handle->slot == clients[i].slot))
            clients[count++] = clients[i];
    return count;
}

static double used_mib(const Handle *handle)
{
    Client clients[MAX_CLIENTS];
    double sum = 0;
    for (unsigned i = select_clients(handle, UINT32_MAX, clients); i-- > 0;)
        sum += clients[i].memory_mib;
    return sum;
}

static Status read_memory(const Handle *handle, MemoryV2 *memory)
{
    ENTER(gpu, handle, CALL_USAGE);
    call_take(gpu, MEMORY_CALL_S);
    if (gpu->config.no_memory)
        return NOT_SUPPORTED;
    if (is_forbidden(handle))
        return NO_PERMISSION;
    bool whole = handle->slot == WHOLE_GPU;
    uint64_t used = (uint64_t)(used_mib(handle) * BYTES_PER_MIB);
    memory->total = (uint64_t)(gpu->config.memory_mib * BYTES_PER_MIB) / (whole ? 1 : 8);
    memory->reserved = whole ? (uint64_t)(gpu->config.reserved_mib * BYTES_PER_MIB) : 0;
    uint64_t usable = memory->total - memory->reserved;
    memory->used = used < usable ? used : usable;
    memory->free = usable - memory->used;
    return SUCCESS;
}

EXPORT Status nvmlDeviceGetMemoryInfo(const Handle *handle, Memory *memory)
{
    MemoryV2 parts = {0};
    Status status = memory ? read_memory(handle, &parts) : INVALID_ARGUMENT;
    /* Before driver 510 the reserve was left out of the total, not counted as used. */
    uint64_t hidden = DRIVER < 510 ? parts.reserved : 0;
    if (status == SUCCESS)
        *memory = (Memory){parts.total - hidden, parts.free, parts.used + parts.reserved - hidden};
    return status;
}

#if DRIVER >= 510
EXPORT Status nvmlDeviceGetMemoryInfo_v2(const Handle *handle, MemoryV2 *memory)
{
    if (!memory)
        return INVALID_ARGUMENT;
    if (memory->version != STRUCT_VERSION(MemoryV2, 2))
        return WRONG_STRUCT_VERSION;
    return read_memory(handle, memory);
}
#endif

static Status list_processes(const Handle *handle, uint32_t list, size_t entry_size,
                             uint32_t *count, char *entries)
{
    ENTER(gpu, handle, CALL_USAGE);
    gpu->lists++;
    call_take(gpu, LIST_CALL_S);
    Config *config = &gpu->config;
    if (config->no_process_list || is_forbidden(handle))
        return NO_PERMISSION;
    Client clients[MAX_CLIENTS];
    unsigned found = select_clients(handle, list, clients);
    Status status = give_count(count, entries, found);
    if (status == INSUFFICIENT_SIZE && list == LIST_COMPUTE) {
        config_add_fakes(config, (uint32_t)config->list_growth);
        config->list_growth = 0;
    }
    for (unsigned i = 0; status == SUCCESS && i < found; i++) {
        bool split = config->mig == MIG_ON;
        uint64_t bytes = (uint64_t)(clients[i].memory_mib * BYTES_PER_MIB);
        ProcessEntry entry = {clients[i].pid, config->no_process_memory ? UINT64_MAX : bytes,
                              split ? FIRST_INSTANCE_ID + clients[i].slot : UINT32_MAX,
                              split ? 0 : UINT32_MAX, 0};
        memcpy(entries + i * entry_size, &entry, entry_size);
    }
    return status;
}

#define PROCESS_LIST(kind, suffix, list, entry_size)                                            \
    EXPORT Status nvmlDeviceGet##kind##RunningProcesses##suffix(const Handle *handle,           \
                                                                uint32_t *count, void *entries) \
    {                                                                                           \
        return list_processes(handle, list, entry_size, count, entries);                        \
    }

PROCESS_LIST(Compute, , LIST_COMPUTE, 16)
PROCESS_LIST(Graphics, , LIST_GRAPHICS, 16)

#if DRIVER >= 470
PROCESS_LIST(MPSCompute, , LIST_MPS, 16)
PROCESS_LIST(Compute, _v2, LIST_COMPUTE, 24)
PROCESS_LIST(Graphics, _v2, LIST_GRAPHICS, 24)
PROCESS_LIST(MPSCompute, _v2, LIST_MPS, 24)
#endif

#if DRIVER >= 510
enum { V3_ENTRY_SIZE = DRIVER == 535 ? 32 : 24 };
PROCESS_LIST(Compute, _v3, LIST_COMPUTE, V3_ENTRY_SIZE)
PROCESS_LIST(Graphics, _v3, LIST_GRAPHICS, V3_ENTRY_SIZE)
PROCESS_LIST(MPSCompute, _v3, LIST_MPS, V3_ENTRY_SIZE)
#endif

/* Callers tell the size of a _v3 entry from which of these two functions exist. */
#if DRIVER >= 535
EXPORT Status nvmlDeviceGetConfComputeMemSizeInfo(const Handle *handle, void *answer)
{
    (void)answer;
    ENTER(gpu, handle, CALL_USAGE);
    return NOT_SUPPORTED;
}
#endif
#if DRIVER > 535
ALIAS(nvmlDeviceGetRunningProcessDetailList, nvmlDeviceGetConfComputeMemSizeInfo);
#endif

EXPORT Status nvmlDeviceGetProcessUtilization(const Handle *handle, ProcessSample *samples,
                                              uint32_t *count, uint64_t last_seen_us)
{
    ENTER(gpu, handle, CALL_READING);
    if (gpu->config.mig == MIG_ON || gpu->config.no_process_util)
        return NOT_SUPPORTED;
    if (gpu->config.no_process_list)
        return NO_PERMISSION;
    ProcessSample found[MAX_JOBS];
    uint32_t found_count = 0;
    uint64_t now_us = call_unix_us();
    for (unsigned slot = 0; slot < MAX_JOBS && now_us > last_seen_us; slot++) {
        const Job *job = sim_gpu_job(gpu, slot);
        if (!job || !job->working || job->load.demand == 0)
            continue;
        uint32_t pct = (uint32_t)lround(100 * job->load.demand * gpu->operation.pace);
        uint32_t memory_pct =
            (uint32_t)physics_flow(&gpu->config, &job->load, &gpu->operation, FLOW_MEMORY);
        found[found_count++] = (ProcessSample){job->client.pid, now_us, pct, memory_pct, 0, 0};
    }
    Status status = found_count > 0 ? give_count(count, samples, found_count) : NOT_FOUND;
    if (status == SUCCESS)
        memcpy(samples, found, found_count * sizeof *found);
    return status;
}
