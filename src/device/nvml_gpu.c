#include "device/nvml_gpu.h"

#include "device/throttle.h"

#include <string.h>

enum { WIDEST_ENTRY = 32, MOST_PROCESSES = 65536 };

/* Whether a call gave a value. It also keeps the evidence that tells a lost GPU from one which
 * merely lacks a sensor. */
static bool gave(NvmlGpu *gpu, NvmlStatus status)
{
    reading_beat(gpu->reading);
    gpu->successes += status == NVML_SUCCESS;
    gpu->mysteries += status == NVML_UNKNOWN;
    if (status == NVML_GPU_IS_LOST || status == NVML_RESET_REQUIRED || status == NVML_GPU_NOT_FOUND)
        gpu->fatal = status;
    return status == NVML_SUCCESS;
}

static double read_u32(NvmlGpu *gpu, NvmlStatus (*call)(NvmlDevice, uint32_t *))
{
    uint32_t value;
    return gave(gpu, call(gpu->handle, &value)) ? (double)value : NAN;
}

static double read_u64(NvmlGpu *gpu, NvmlStatus (*call)(NvmlDevice, uint64_t *))
{
    uint64_t value;
    return gave(gpu, call(gpu->handle, &value)) ? (double)value : NAN;
}

static double read_field(NvmlGpu *gpu, uint32_t id)
{
    NvmlField field = {.id = id, .status = NVML_NOT_SUPPORTED};
    NvmlStatus status = gpu->api->fields(gpu->handle, 1, &field);
    if (!gave(gpu, status == NVML_SUCCESS ? field.status : status))
        return NAN;
    double wide = (double)field.value.u64;
    const double by_type[] = {
        field.value.real, field.value.u32, wide, wide, wide, field.value.i32, field.value.u16,
    };
    return field.type < G_N_ELEMENTS(by_type) ? by_type[field.type] : NAN;
}

static double read_clock(NvmlGpu *gpu, NvmlClock clock)
{
    uint32_t mhz;
    return gave(gpu, gpu->api->clock(gpu->handle, clock, &mhz)) ? (double)mhz : NAN;
}

static double read_temperature(NvmlGpu *gpu)
{
    uint32_t celsius;
    if (gave(gpu, gpu->api->temperature(gpu->handle, 0, &celsius)))
        return celsius;
    NvmlTemperature newer = {.version = NVML_STRUCT_VERSION(NvmlTemperature, 1)};
    return gave(gpu, gpu->api->temperature_v(gpu->handle, &newer)) ? (double)newer.celsius : NAN;
}

static double read_throttle(NvmlGpu *gpu)
{
    uint64_t mask;
    NvmlStatus status = gpu->api->event_reasons(gpu->handle, &mask);
    if (status == NVML_FUNCTION_NOT_FOUND)
        status = gpu->api->throttle_reasons(gpu->handle, &mask);
    return gave(gpu, status) ? (double)(mask & THROTTLE_NVML) : NAN;
}

static double read_cap(NvmlGpu *gpu)
{
    double mw = read_u32(gpu, gpu->api->enforced_cap);
    return (known(mw) ? mw : read_u32(gpu, gpu->api->cap)) / 1000;
}

/* The older call counts the driver's own reserve as used, so it serves only where it must. */
static void read_memory(NvmlGpu *gpu, double *value)
{
    NvmlMemoryV2 memory = {.version = NVML_STRUCT_VERSION(NvmlMemoryV2, 2)};
    NvmlStatus status = gpu->api->memory_v2(gpu->handle, &memory);
    if (status == NVML_FUNCTION_NOT_FOUND || status == NVML_ARGUMENT_VERSION_MISMATCH) {
        NvmlMemory older = {0};
        status = gpu->api->memory(gpu->handle, &older);
        memory.total = older.total;
        memory.used = older.used;
    }
    if (gave(gpu, status) && memory.total > 0) {
        value[METRIC_MEM_USED] = reading_mib((double)memory.used);
        value[METRIC_MEM_TOTAL] = reading_mib((double)memory.total);
    }
}

static void read_utilization(NvmlGpu *gpu, double *value)
{
    NvmlUtilization busy;
    if (gave(gpu, gpu->api->utilization(gpu->handle, &busy))) {
        value[METRIC_GPU_UTIL] = busy.gpu;
        value[METRIC_MEM_UTIL] = busy.memory;
    }
}

/* The list can grow between the call that asks its size and the call that fetches it. */
static bool fetch_list(NvmlGpu *gpu, NvmlList list, uint32_t *count)
{
    for (uint32_t need = 16; need <= MOST_PROCESSES; need = 2 * MAX(need, MIN(*count, 1U << 20))) {
        if (gpu->entry_room < need) {
            gpu->entries = g_realloc_n(gpu->entries, need, WIDEST_ENTRY);
            gpu->entry_room = need;
        }
        *count = gpu->entry_room;
        NvmlStatus status = gpu->api->processes[list].list(gpu->handle, count, gpu->entries);
        if (status != NVML_INSUFFICIENT_SIZE)
            return gave(gpu, status) && *count <= gpu->entry_room;
    }
    return false;
}

/* A process may be in several lists, each of which gives all of its memory. */
static void read_processes(NvmlGpu *gpu, Reading *reading)
{
    for (NvmlList list = 0; list < NVML_LIST_COUNT; list++) {
        uint32_t count = 0;
        if (!fetch_list(gpu, list, &count)) {
            if (list == NVML_COMPUTE_LIST)
                return;
            continue;
        }
        for (uint32_t i = 0; i < count; i++) {
            NvmlProcess entry;
            memcpy(&entry, (char *)gpu->entries + i * gpu->api->processes[list].entry_size,
                   sizeof entry);
            GpuProcess *process = reading_process(reading, (pid_t)entry.pid);
            process->computes |= list != NVML_GRAPHICS_LIST;
            double mib = reading_mib((double)entry.used_bytes);
            if (entry.used_bytes != UINT64_MAX && !(process->mem_mib >= mib))
                process->mem_mib = mib;
        }
    }
    reading->value[METRIC_PROCESSES] = reading->processes->len;
}

/* The plain power call is a mean over a second from Ampere on; of older chips it is as quick as
 * the instant one. Where the chip is unknown, waiting for the slower sensor is the safe error. */
static void learn_traits(NvmlGpu *gpu, GpuInfo *info)
{
    gpu->has_instant_power = known(read_field(gpu, NVML_FIELD_INSTANT_POWER));
    gpu->sensor_chosen = !gpu->mysteries && gpu->fatal == NVML_SUCCESS;
    uint32_t chip;
    bool quick =
        gpu->has_instant_power ||
        (gpu->api->architecture(gpu->handle, &chip) == NVML_SUCCESS && chip <= NVML_ARCH_TURING);
    info->power_lag = (SensorLag){.window_s = quick ? 0.1 : 1, .refresh_s = 0.1};
    uint32_t top_mhz;
    if (gpu->api->top_clock(gpu->handle, NVML_CLOCK_GRAPHICS, &top_mhz) == NVML_SUCCESS)
        info->top_clock_mhz = top_mhz;
}

static void read_metrics(NvmlGpu *gpu, MetricSet wanted, Reading *reading)
{
    const NvmlApi *api = gpu->api;
    double *value = reading->value;
    if (metric_in(wanted, METRIC_POWER))
        value[METRIC_POWER] = (gpu->has_instant_power ? read_field(gpu, NVML_FIELD_INSTANT_POWER)
                                                      : read_u32(gpu, api->power)) /
                              1000;
    if (metric_in(wanted, METRIC_ENERGY))
        value[METRIC_ENERGY] = read_u64(gpu, api->energy) / 1000;
    if (metric_in(wanted, METRIC_MEM_USED) || metric_in(wanted, METRIC_MEM_TOTAL))
        read_memory(gpu, value);
    if (metric_in(wanted, METRIC_GPU_UTIL) || metric_in(wanted, METRIC_MEM_UTIL))
        read_utilization(gpu, value);
    if (metric_in(wanted, METRIC_TEMP))
        value[METRIC_TEMP] = read_temperature(gpu);
    if (metric_in(wanted, METRIC_POWER_CAP))
        value[METRIC_POWER_CAP] = read_cap(gpu);
    if (metric_in(wanted, METRIC_CLOCK))
        value[METRIC_CLOCK] = read_clock(gpu, NVML_CLOCK_GRAPHICS);
    if (metric_in(wanted, METRIC_SM_CLOCK))
        value[METRIC_SM_CLOCK] = read_clock(gpu, NVML_CLOCK_SM);
    if (metric_in(wanted, METRIC_MEM_CLOCK))
        value[METRIC_MEM_CLOCK] = read_clock(gpu, NVML_CLOCK_MEMORY);
    if (metric_in(wanted, METRIC_FAN))
        value[METRIC_FAN] = read_u32(gpu, api->fan);
    if (metric_in(wanted, METRIC_THROTTLE))
        value[METRIC_THROTTLE] = read_throttle(gpu);
    if (metric_in(wanted, METRIC_PERSISTENCE))
        value[METRIC_PERSISTENCE] = read_u32(gpu, api->persistence);
    if (metric_in(wanted, METRIC_COMPUTE_MODE))
        value[METRIC_COMPUTE_MODE] = read_u32(gpu, api->compute_mode);
    if (metric_in(wanted, METRIC_PROCESSES))
        read_processes(gpu, reading);
}

static void read_text(NvmlDevice handle, NvmlStatus (*call)(NvmlDevice, char *, uint32_t),
                      char *text, uint32_t size)
{
    char answer[UUID_SIZE] = "";
    if (call(handle, answer, sizeof answer) == NVML_SUCCESS) {
        answer[sizeof answer - 1] = '\0';
        g_strlcpy(text, answer, size);
    }
}

static void identify_mig(const NvmlGpu *gpu, GpuInfo *info)
{
    uint32_t current, pending, slots = 0, found = 0;
    info->mig = gpu->api->mig_mode(gpu->handle, &current, &pending) == NVML_SUCCESS && current;
    if (!info->mig || gpu->api->mig_count(gpu->handle, &slots) != NVML_SUCCESS)
        return;
    for (uint32_t slot = 0; slot < slots && found < MAX_MIG_INSTANCES; slot++) {
        NvmlDevice instance;
        char uuid[UUID_SIZE] = "";
        if (gpu->api->mig_handle(gpu->handle, slot, &instance) == NVML_SUCCESS)
            read_text(instance, gpu->api->uuid, uuid, sizeof uuid);
        if (*uuid)
            info->mig_uuids[found++] = g_intern_string(uuid);
    }
}

static NvmlStatus attach(NvmlGpu *gpu, unsigned index, GpuInfo *info)
{
    NvmlDevice handle = NULL;
    NvmlStatus status = gpu->api->handle(index, &handle);
    if (status != NVML_SUCCESS)
        return status;
    gpu->handle = handle;
    read_text(handle, gpu->api->name, info->name, sizeof info->name);
    read_text(handle, gpu->api->uuid, info->uuid, sizeof info->uuid);
    NvmlPci pci;
    if (gpu->api->pci(handle, &pci) == NVML_SUCCESS)
        g_snprintf(info->pci_address, sizeof info->pci_address, "%04x:%02x:%02x.0", pci.domain,
                   pci.bus, pci.device);
    identify_mig(gpu, info);

    return NVML_SUCCESS;
}

static const char *describe_loss(NvmlStatus status)
{
    switch (status) {
    case NVML_NO_PERMISSION:
    case NVML_OPERATING_SYSTEM:
        return "no permission to use it; check /dev/nvidia* and the job's allocation";
    case NVML_INSUFFICIENT_POWER:
        return "its power cables are not connected";
    case NVML_RESET_REQUIRED:
        return "it needs a reset ('sudo nvidia-smi -r')";
    default:
        return "it has fallen off the bus; see 'sudo dmesg'";
    }
}

void nvml_gpu_read(NvmlGpu *gpu, unsigned index, MetricSet wanted, GpuInfo *info, Reading *reading)
{
    NvmlStatus status = gpu->handle && *info->uuid ? NVML_SUCCESS : attach(gpu, index, info);
    if (status == NVML_SUCCESS) {
        gpu->reading = reading;
        gpu->fatal = NVML_SUCCESS;
        gpu->successes = gpu->mysteries = 0;
        if (!gpu->sensor_chosen && metric_in(wanted, METRIC_POWER))
            learn_traits(gpu, info);
        read_metrics(gpu, wanted, reading);
        /* One sensor that answers "unknown error" is a broken sensor; all of them, a lost GPU. */
        status = gpu->mysteries > 0 && gpu->successes == 0 ? NVML_UNKNOWN : gpu->fatal;
    }
    if (status != NVML_SUCCESS)
        reading_set_lost(reading, describe_loss(status));
}
