#include "device/nvml_gpu.h"

#include "device/nvml_activity.h"
#include "device/nvml_mig.h"
#include "device/nvml_processes.h"
#include "device/throttle.h"

static double read_u32(NvmlGpu *gpu, NvmlStatus (*call)(NvmlDevice, uint32_t *))
{
    uint32_t value;
    return nvml_call_gave(gpu, call(gpu->handle, &value)) ? (double)value : NAN;
}

static double read_u64(NvmlGpu *gpu, NvmlStatus (*call)(NvmlDevice, uint64_t *))
{
    uint64_t value;
    return nvml_call_gave(gpu, call(gpu->handle, &value)) ? (double)value : NAN;
}

static double read_clock(NvmlGpu *gpu, NvmlClock clock)
{
    uint32_t mhz;
    return nvml_call_gave(gpu, gpu->api->clock(gpu->handle, clock, &mhz)) ? (double)mhz : NAN;
}

static double read_temperature(NvmlGpu *gpu)
{
    uint32_t celsius;
    if (nvml_call_gave(gpu, gpu->api->temperature(gpu->handle, 0, &celsius)))
        return celsius;
    NvmlTemperature newer = {.version = NVML_STRUCT_VERSION(NvmlTemperature, 1)};
    return nvml_call_gave(gpu, gpu->api->temperature_v(gpu->handle, &newer)) ? (double)newer.celsius
                                                                             : NAN;
}

static double read_throttle(NvmlGpu *gpu)
{
    uint64_t mask;
    NvmlStatus status = gpu->api->event_reasons(gpu->handle, &mask);
    if (status == NVML_FUNCTION_NOT_FOUND)
        status = gpu->api->throttle_reasons(gpu->handle, &mask);
    return nvml_call_gave(gpu, status) ? (double)(mask & THROTTLE_NVML) : NAN;
}

static double read_cap(NvmlGpu *gpu)
{
    double mw = read_u32(gpu, gpu->api->enforced_cap);
    return (known(mw) ? mw : read_u32(gpu, gpu->api->cap)) / 1000;
}

static void read_memory(NvmlGpu *gpu, double *value)
{
    nvml_call_memory(gpu, gpu->handle, &value[METRIC_MEM_USED], &value[METRIC_MEM_TOTAL]);
}

static void read_utilization(NvmlGpu *gpu, double *value)
{
    NvmlUtilization busy;
    if (nvml_call_gave(gpu, gpu->api->utilization(gpu->handle, &busy))) {
        value[METRIC_GPU_UTIL] = busy.gpu;
        value[METRIC_MEM_UTIL] = busy.memory;
    }
}

static void read_power_fields(NvmlGpu *gpu, double *instant_w, double *mean_w)
{
    NvmlField fields[] = {{.id = NVML_FIELD_INSTANT_POWER}, {.id = NVML_FIELD_MEAN_POWER}};
    double mw[G_N_ELEMENTS(fields)];
    nvml_call_fields(gpu, fields, G_N_ELEMENTS(fields), mw);
    *instant_w = mw[0] / 1000;
    *mean_w = mw[1] / 1000;
}

/* The plain power call is a mean over a second from Ampere on, but for the A100's chip; of that and
 * older ones it is as quick as the instant call. Where the chip is unknown, waiting for the slower
 * sensor is the safe error. A quick sensor sees all of the time on Turing, half of it before, and
 * on later chips perhaps only a quarter. */
static void learn_power_sensors(NvmlGpu *gpu, GpuInfo *info)
{
    double instant_w, mean_w;
    read_power_fields(gpu, &instant_w, &mean_w);
    gpu->has_instant_power = known(instant_w);
    gpu->sensor_chosen = !gpu->mysteries && gpu->fatal == NVML_SUCCESS;
    uint32_t chip = UINT32_MAX;
    nvml_call_gave(gpu, gpu->api->architecture(gpu->handle, &chip));
    bool is_a100 = chip == NVML_ARCH_AMPERE && gpu->pci_device_id >> 8 == 0x20;
    bool quick = gpu->has_instant_power || chip <= NVML_ARCH_TURING || is_a100;
    info->power_lag = (SensorLag){.window_s = quick ? 0.1 : 1, .refresh_s = 0.1};
    info->has_mean_power = gpu->has_instant_power && known(mean_w);
    info->power_unseen = !quick || chip == NVML_ARCH_TURING ? 0
                         : chip < NVML_ARCH_TURING          ? 0.5
                                                            : 0.75;
}

static void learn_traits(NvmlGpu *gpu, GpuInfo *info)
{
    learn_power_sensors(gpu, info);
    uint32_t least_mw, most_mw;
    if (gpu->api->cap_range(gpu->handle, &least_mw, &most_mw) == NVML_SUCCESS)
        info->most_power_w = most_mw / 1000.0;
    uint32_t top_mhz;
    if (gpu->api->top_clock(gpu->handle, NVML_CLOCK_GRAPHICS, &top_mhz) == NVML_SUCCESS)
        info->top_clock_mhz = top_mhz;
}

static void read_energy(NvmlGpu *gpu, MetricSet wanted, Reading *reading)
{
    double *value = reading->value;
    if (metric_in(wanted, METRIC_POWER) && gpu->has_instant_power)
        read_power_fields(gpu, &value[METRIC_POWER], &reading->mean_power_w);
    else if (metric_in(wanted, METRIC_POWER))
        value[METRIC_POWER] = read_u32(gpu, gpu->api->power) / 1000;
    reading->power_read_s = *reading->alive_s;
    if (metric_in(wanted, METRIC_ENERGY))
        value[METRIC_ENERGY] = read_u64(gpu, gpu->api->energy) / 1000;
    reading->counter_read_s = *reading->alive_s;
}

static void read_metrics(NvmlGpu *gpu, MetricSet wanted, GpuInfo *info, Reading *reading)
{
    const NvmlApi *api = gpu->api;
    double *value = reading->value;
    read_energy(gpu, wanted, reading);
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
    if (metric_in(wanted, METRIC_INSTANCES))
        nvml_mig_read(gpu, info, reading);
    if (metric_in(wanted, METRIC_PROCESSES) && !nvml_processes_list(gpu, gpu->handle, reading) &&
        info->mig)
        nvml_mig_list_processes(gpu, reading);
    if (metric_in(wanted, METRIC_BUSY_PROCESSES) && reading->processes->len > 0)
        nvml_processes_read_util(gpu, reading);
    if (wanted & ~METRICS_BASIC)
        nvml_activity_read(gpu, wanted, value);
}

static NvmlStatus attach(NvmlGpu *gpu, unsigned index, GpuInfo *info)
{
    NvmlDevice handle = NULL;
    NvmlStatus status = gpu->api->handle(index, &handle);
    if (status != NVML_SUCCESS)
        return status;
    gpu->handle = handle;
    nvml_call_text(handle, gpu->api->name, info->name, sizeof info->name);
    nvml_call_text(handle, gpu->api->uuid, info->uuid, sizeof info->uuid);
    NvmlPci pci;
    if (gpu->api->pci(handle, &pci) == NVML_SUCCESS) {
        gpu->pci_device_id = pci.device_id >> 16;
        g_snprintf(info->pci_address, sizeof info->pci_address, "%04x:%02x:%02x.0", pci.domain,
                   pci.bus, pci.device);
    }
    nvml_mig_identify(gpu, info);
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
    gpu->reading = reading;
    NvmlStatus status = gpu->handle && *info->uuid ? NVML_SUCCESS : attach(gpu, index, info);
    if (status == NVML_SUCCESS) {
        gpu->fatal = NVML_SUCCESS;
        gpu->successes = gpu->mysteries = 0;
        if (!gpu->sensor_chosen && metric_in(wanted, METRIC_POWER))
            learn_traits(gpu, info);
        read_metrics(gpu, wanted, info, reading);
        /* One sensor that answers "unknown error" is a broken sensor; all of them, a lost GPU. */
        status = gpu->mysteries > 0 && gpu->successes == 0 ? NVML_UNKNOWN : gpu->fatal;
    }
    if (status != NVML_SUCCESS)
        reading_set_lost(reading, describe_loss(status));
}

void nvml_gpu_clear(NvmlGpu *gpu)
{
    nvml_activity_free(gpu);
    g_free(gpu->entries);
}
