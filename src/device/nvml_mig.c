#include "device/nvml_mig.h"

#include "device/nvml_processes.h"

#include <string.h>

typedef struct {
    bool known, on;
    unsigned count;
    NvmlDevice handles[MAX_MIG_INSTANCES];
} Split;

static Split find_split(NvmlGpu *gpu)
{
    Split split = {0};
    uint32_t current, pending, slots = 0;
    split.known = nvml_call_gave(gpu, gpu->api->mig_mode(gpu->handle, &current, &pending));
    split.on = split.known && current;
    if (split.on)
        split.known = nvml_call_gave(gpu, gpu->api->mig_count(gpu->handle, &slots));
    for (uint32_t slot = 0; split.known && slot < slots && split.count < MAX_MIG_INSTANCES; slot++)
        split.count += nvml_call_gave(
            gpu, gpu->api->mig_handle(gpu->handle, slot, &split.handles[split.count]));
    return split;
}

/* An instance that has gone since it was found has no UUID, and is dropped from `split`. */
static void identify(const NvmlGpu *gpu, Split *split, GpuInfo *info)
{
    info->mig = split->on || (info->mig && !split->known);
    memset(info->mig_uuids, 0, sizeof info->mig_uuids);
    unsigned kept = 0;
    for (unsigned i = 0; i < split->count; i++) {
        char uuid[UUID_SIZE] = "";
        nvml_call_text(split->handles[i], gpu->api->uuid, uuid, sizeof uuid);
        if (!*uuid)
            continue;
        info->mig_uuids[kept] = g_intern_string(uuid);
        split->handles[kept++] = split->handles[i];
    }
    split->count = kept;
}

void nvml_mig_identify(NvmlGpu *gpu, GpuInfo *info)
{
    Split split = find_split(gpu);
    identify(gpu, &split, info);
}

/* Its name is the card's, and then such as " MIG 1g.5gb". */
static const char *read_profile(const NvmlGpu *gpu, NvmlDevice handle)
{
    char name[UUID_SIZE] = "";
    nvml_call_text(handle, gpu->api->name, name, sizeof name);
    const char *tail = g_strrstr(name, "MIG ");
    return g_intern_string(tail ? tail + strlen("MIG ") : "");
}

void nvml_mig_read(NvmlGpu *gpu, GpuInfo *info, Reading *reading)
{
    Split split = find_split(gpu);
    identify(gpu, &split, info);
    unsigned count = 0;
    for (unsigned i = 0; i < split.count; i++) {
        uint32_t id;
        if (!nvml_call_gave(gpu, gpu->api->mig_id(split.handles[i], &id)))
            continue;
        GpuInstance *instance = &reading->instances[count++];
        *instance = (GpuInstance){(int)id, info->mig_uuids[i], read_profile(gpu, split.handles[i]),
                                  NAN, NAN};
        nvml_call_memory(gpu, split.handles[i], &instance->mem_used_mib, &instance->mem_total_mib);
    }
    if (split.known)
        reading->value[METRIC_INSTANCES] = count;
}

void nvml_mig_list_processes(NvmlGpu *gpu, Reading *reading)
{
    Split split = find_split(gpu);
    for (unsigned i = 0; i < split.count; i++)
        nvml_processes_list(gpu, split.handles[i], reading);
}
