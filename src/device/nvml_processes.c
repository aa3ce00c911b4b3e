#include "device/nvml_processes.h"

#include "base/clock.h"

#include <string.h>

enum { WIDEST_ENTRY = 32, MOST_PROCESSES = 65536 };

/* The driver samples each process between once and six times a second. */
static const double LOOK_BACK_S = 1.2;

/* Stands for an NvmlList. */
enum { SAMPLES = NVML_LIST_COUNT };

/* A list can grow between the call that asks its size and the call that fetches it. */
static NvmlStatus fetch(NvmlGpu *gpu, NvmlDevice handle, unsigned list, uint32_t *count)
{
    for (uint32_t need = 16; need <= MOST_PROCESSES; need = 2 * MAX(need, MIN(*count, 1U << 20))) {
        if (gpu->entry_room < need) {
            gpu->entries = g_realloc_n(gpu->entries, need, WIDEST_ENTRY);
            gpu->entry_room = need;
        }
        *count = gpu->entry_room;
        NvmlStatus status =
            list == SAMPLES
                ? gpu->api->process_samples(handle, gpu->entries, count,
                                            (uint64_t)((clock_unix_s() - LOOK_BACK_S) * 1e6))
                : gpu->api->processes[list].list(handle, count, gpu->entries);
        if (status == NVML_INSUFFICIENT_SIZE)
            continue;
        if (!nvml_call_gave(gpu, status) || *count <= gpu->entry_room)
            return status;
    }
    return NVML_INSUFFICIENT_SIZE;
}

/* A process may be in several lists, each of which gives all of its memory. */
bool nvml_processes_list(NvmlGpu *gpu, NvmlDevice handle, Reading *reading)
{
    for (NvmlList list = 0; list < NVML_LIST_COUNT; list++) {
        uint32_t count = 0;
        if (fetch(gpu, handle, list, &count) != NVML_SUCCESS) {
            if (list == NVML_COMPUTE_LIST)
                return false;
            continue;
        }
        size_t size = gpu->api->processes[list].entry_size;
        for (uint32_t i = 0; i < count; i++) {
            /* The room is for the widest entries, so this stays inside it. */
            NvmlProcess entry;
            memcpy(&entry, (char *)gpu->entries + i * size, sizeof entry);
            GpuProcess *process = reading_process(reading, (pid_t)entry.pid);
            process->computes |= list != NVML_GRAPHICS_LIST;
            if (size >= sizeof entry && entry.gpu_instance <= INT32_MAX)
                process->instance = (int)entry.gpu_instance;
            double mib = reading_mib((double)entry.used_bytes);
            if (entry.used_bytes != UINT64_MAX && !(process->mem_mib >= mib))
                process->mem_mib = mib;
        }
    }
    reading->value[METRIC_PROCESSES] = reading->processes->len;
    return true;
}

static const NvmlProcessSample *newest_of(const NvmlProcessSample *samples, uint32_t count,
                                          pid_t pid)
{
    const NvmlProcessSample *newest = NULL;
    for (uint32_t i = 0; i < count; i++)
        if ((pid_t)samples[i].pid == pid && (!newest || samples[i].unix_us > newest->unix_us))
            newest = &samples[i];
    return newest;
}

/* An idle process has no sample. But in a container the samples may carry the host's ids and the
 * lists our own, so where work belongs to nobody in the list, nobody is called idle. */
void nvml_processes_read_util(NvmlGpu *gpu, Reading *reading)
{
    uint32_t count = 0;
    NvmlStatus status = fetch(gpu, gpu->handle, SAMPLES, &count);
    if (status == NVML_NOT_FOUND)
        count = 0;
    else if (status != NVML_SUCCESS)
        return;
    const NvmlProcessSample *samples = gpu->entries;
    GpuProcess *processes = (GpuProcess *)(void *)reading->processes->data;
    bool worked = false, matched = false;
    for (uint32_t i = 0; i < count; i++)
        worked |= samples[i].pid != 0 && samples[i].sm_pct > 0;
    for (guint i = 0; i < reading->processes->len; i++)
        matched |= newest_of(samples, count, processes[i].pid) != NULL;
    for (guint i = 0; (matched || !worked) && i < reading->processes->len; i++) {
        const NvmlProcessSample *sample = newest_of(samples, count, processes[i].pid);
        if (!sample || sample->sm_pct <= 100)
            processes[i].util_pct = sample ? sample->sm_pct : 0;
    }
}
