/* Which CPUs and GPUs are near a GPU, as Slurm's NVML plugin asks. */
#include "nvml/call.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

EXPORT Status nvmlDeviceGetCpuAffinity(const Handle *handle, uint32_t size, unsigned long *cpus)
{
    enum { BITS = sizeof *cpus * CHAR_BIT };
    ENTER(gpu, handle, CALL_IDENTITY);
    if (size == 0 || !cpus)
        return INVALID_ARGUMENT;
    memset(cpus, 0, size * sizeof *cpus);
    long count = sysconf(_SC_NPROCESSORS_CONF);
    for (long cpu = 0; cpu < count && cpu / BITS < size; cpu++)
        cpus[cpu / BITS] |= 1UL << cpu % BITS;
    return SUCCESS;
}

/* GPUs are linked in pairs: 0 with 1, 2 with 3. NULL for one without a partner in sight. */
static const SimGpu *find_peer(const SimGpu *gpu)
{
    const Visible *visible = call_visible();
    for (unsigned i = 0; visible && i < visible->count; i++)
        if (visible->gpus[i]->index == (gpu->index ^ 1))
            return visible->gpus[i];
    return NULL;
}

static Status check_link(const SimGpu *gpu, uint32_t link)
{
    if (gpu->config.no_nvlink)
        return NOT_SUPPORTED;
    return link < NVLINK_COUNT ? SUCCESS : INVALID_ARGUMENT;
}

EXPORT Status nvmlDeviceGetNvLinkState(const Handle *handle, uint32_t link, uint32_t *is_active)
{
    ENTER(gpu, handle, CALL_READING);
    return check_link(gpu, link) ?: give_u32(is_active, find_peer(gpu) != NULL);
}

EXPORT Status nvmlDeviceGetNvLinkRemotePciInfo_v2(const Handle *handle, uint32_t link, PciInfo *pci)
{
    ENTER(gpu, handle, CALL_READING);
    const SimGpu *peer = find_peer(gpu);
    return check_link(gpu, link) ?: peer ? give_pci(pci, peer) : NOT_SUPPORTED;
}
