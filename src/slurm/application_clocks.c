#include "slurm/application_clocks.h"

#include "device/nvml_api.h"

enum { STATUS_DEPRECATED = 26 };

typedef NvmlStatus (*ClockGetter)(NvmlDevice, NvmlClock, uint32_t *);

typedef struct {
    Task task;
    char uuid[UUID_SIZE];
    ApplicationClocks clocks;
} Query;

static const ApplicationClocks UNKNOWN_CLOCKS = {NAN, NAN, NAN, NAN, false};

static NvmlStatus read_clock(ClockGetter get, NvmlDevice handle, NvmlClock clock, double *mhz)
{
    uint32_t value = 0;
    NvmlStatus status = get(handle, clock, &value);
    if (status == NVML_SUCCESS && value > 0)
        *mhz = value;
    return status;
}

static void read_clocks(const NvmlApi *api, NvmlDevice handle, ApplicationClocks *clocks)
{
    ClockGetter set = nvml_api_find(api, "nvmlDeviceGetApplicationsClock");
    ClockGetter by_default = nvml_api_find(api, "nvmlDeviceGetDefaultApplicationsClock");
    int status = read_clock(set, handle, NVML_CLOCK_GRAPHICS, &clocks->mhz);
    clocks->refused = status == NVML_NOT_SUPPORTED || status == STATUS_DEPRECATED;
    read_clock(set, handle, NVML_CLOCK_MEMORY, &clocks->memory_mhz);
    read_clock(by_default, handle, NVML_CLOCK_GRAPHICS, &clocks->default_mhz);
    read_clock(api->clock, handle, NVML_CLOCK_GRAPHICS, &clocks->running_mhz);
}

static void ask_driver(void *data)
{
    Query *query = data;
    NvmlApi api;
    if (!nvml_api_load(&api, NULL) || api.init() != NVML_SUCCESS)
        return;
    NvmlStatus (*by_uuid)(const char *, NvmlDevice *) =
        nvml_api_find(&api, "nvmlDeviceGetHandleByUUID");
    NvmlDevice handle;
    if (by_uuid(query->uuid, &handle) == NVML_SUCCESS)
        read_clocks(&api, handle, &query->clocks);
    api.shutdown();
}

ApplicationClocks application_clocks_read(const Gpu *gpu)
{
    if (gpu->backend != &NVML_BACKEND)
        return UNKNOWN_CLOCKS;
    Query *query = g_new(Query, 1);
    *query = (Query){.task = {.work = ask_driver, .data = query}, .clocks = UNKNOWN_CLOCKS};
    g_strlcpy(query->uuid, gpu->info.uuid, sizeof query->uuid);
    if (!worker_pool_call(&query->task, GPU_TIMEOUT_S))
        return UNKNOWN_CLOCKS;
    ApplicationClocks clocks = query->clocks;
    g_free(query);
    return clocks;
}
