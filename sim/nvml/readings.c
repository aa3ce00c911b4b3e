/* Power, energy, activity, temperature and clocks. */
#include "model/sensors.h"
#include "nvml/call.h"

#include <math.h>

enum { MODULE_SCOPE = 1 };
enum { TYPE_U32 = 1, TYPE_U64 = 3 };
enum {
    FIELD_MEMORY_TEMPERATURE = 82,
    FIELD_ENERGY = 83,
    FIELD_NVLINK_COUNT = 91,
    FIELD_PCIE_REPLAYS = 94,
    FIELD_NVLINK_TX = 138,
    FIELD_NVLINK_RX,
    FIELD_REMAPPED_CORRECTED = 142,
    FIELD_REMAPPED_UNCORRECTED,
    FIELD_REMAP_PENDING,
    FIELD_REMAP_FAILED,
    FIELD_MEAN_POWER = 185,
    FIELD_INSTANT_POWER,
    FIELD_MIN_CAP,
    FIELD_MAX_CAP,
    FIELD_DEFAULT_CAP,
    FIELD_ENFORCED_CAP,
    FIELD_SCOPED_ENERGY,
    FIELD_REQUESTED_CAP,
    FIELD_RECOVERY_ACTION = 230,
};

EXPORT Status nvmlDeviceGetPowerUsage(const Handle *handle, uint32_t *mw)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u32(mw, sensor_usage_w(gpu) * 1000);
}

EXPORT Status nvmlDeviceGetTotalEnergyConsumption(const Handle *handle, uint64_t *mj)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u64(mj, sensor_counter_j(gpu) * 1000);
}

static double field_value(const SimGpu *gpu, uint32_t id)
{
    const Config *config = &gpu->config;
    double cap_scale = config->cap_control == CONTROL_UNSUPPORTED ? NAN : 1000;
    double remap_scale = config->remap == REMAP_UNSUPPORTED || DRIVER < 450 ? NAN : 1;
    switch (id) {
    case FIELD_MEMORY_TEMPERATURE:
        return isnan(config->memory_warmer_c) ? 0
                                              : sensor_temperature_c(gpu) + config->memory_warmer_c;
    case FIELD_ENERGY:
    case FIELD_SCOPED_ENERGY:
        return sensor_counter_j(gpu) * 1000;
    case FIELD_NVLINK_COUNT:
        return config->no_nvlink ? 0 : NVLINK_COUNT;
    case FIELD_PCIE_REPLAYS:
        return config->pcie_replays;
    case FIELD_REMAPPED_CORRECTED:
        return config->remapped_corrected * remap_scale;
    case FIELD_REMAPPED_UNCORRECTED:
        return config->remapped_uncorrected * remap_scale;
    case FIELD_REMAP_PENDING:
        return (config->remap == REMAP_PENDING) * remap_scale;
    case FIELD_REMAP_FAILED:
        return (config->remap == REMAP_FAILED) * remap_scale;
    case FIELD_MEAN_POWER:
        return sensor_mean_w(gpu, OF_GPU) * 1000;
    case FIELD_INSTANT_POWER:
        return sensor_instant_w(gpu, OF_GPU) * 1000;
    case FIELD_MIN_CAP:
        return config->cap_min_w * cap_scale;
    case FIELD_MAX_CAP:
        return config->cap_max_w * cap_scale;
    case FIELD_DEFAULT_CAP:
        return config->cap_default_w * cap_scale;
    case FIELD_ENFORCED_CAP:
    case FIELD_REQUESTED_CAP:
        return config->cap_w * cap_scale;
    default:
        return NAN;
    }
}

/* In KiB. The scope is one of four links, or all ones for their sum. */
static double nvlink_value(const SimGpu *gpu, const Field *field)
{
    bool all = field->scope == UINT32_MAX;
    if (DRIVER < 450 || gpu->config.no_nvlink || (!all && field->scope >= NVLINK_COUNT))
        return NAN;
    Flow flow = field->id == FIELD_NVLINK_TX ? FLOW_NVLINK_TX : FLOW_NVLINK_RX;
    return sim_gpu_flows(gpu).total[flow] * 1024 / (all ? 1 : NVLINK_COUNT);
}

static bool is_of_link(const Field *field)
{
    return field->id == FIELD_NVLINK_TX || field->id == FIELD_NVLINK_RX;
}

static double scoped_value(const SimGpu *gpu, const Field *field)
{
    if (DRIVER < 535 && field->id >= FIELD_MEAN_POWER)
        return NAN;
    if (field->id == FIELD_RECOVERY_ACTION)
        return DRIVER >= 565 ? (double)gpu->config.recovery : NAN;
    if (is_of_link(field))
        return nvlink_value(gpu, field);
    if (field->scope == MODULE_SCOPE && field->id == FIELD_MEAN_POWER)
        return sensor_mean_w(gpu, OF_MODULE) * 1000;
    if (field->scope == MODULE_SCOPE && field->id == FIELD_INSTANT_POWER)
        return sensor_instant_w(gpu, OF_MODULE) * 1000;
    return field->scope == 0 ? field_value(gpu, field->id) : NAN;
}

EXPORT Status nvmlDeviceGetFieldValues(const Handle *handle, int count, Field *fields)
{
    ENTER(gpu, handle, CALL_READING);
    if (count <= 0 || !fields)
        return INVALID_ARGUMENT;
    for (Field *field = fields; field < fields + count; field++) {
        double value = scoped_value(gpu, field);
        bool wide =
            is_of_link(field) || field->id == FIELD_ENERGY || field->id == FIELD_SCOPED_ENERGY;
        field->unix_us = call_unix_us();
        field->latency_us = 0;
        field->type = wide ? TYPE_U64 : TYPE_U32;
        /* Bytes that mean nothing are set, which shows up a caller that reads them. */
        field->value.u64 = UINT64_MAX;
        field->status =
            wide ? give_u64(&field->value.u64, value) : give_u32(&field->value.u32, value);
    }
    return SUCCESS;
}

EXPORT Status nvmlDeviceGetUtilizationRates(const Handle *handle, Utilization *rates)
{
    ENTER(gpu, handle, CALL_READING);
    if (!rates)
        return INVALID_ARGUMENT;
    return give_u32(&rates->gpu_pct, sensor_busy_pct(gpu))
               ?: give_u32(&rates->memory_pct, sensor_memory_busy_pct(gpu));
}

EXPORT Status nvmlDeviceGetTemperature(const Handle *handle, uint32_t sensor, uint32_t *celsius)
{
    ENTER(gpu, handle, CALL_READING);
    return sensor == 0 ? give_u32(celsius, sensor_temperature_c(gpu)) : INVALID_ARGUMENT;
}

#if DRIVER >= 570
EXPORT Status nvmlDeviceGetTemperatureV(const Handle *handle, Temperature *temperature)
{
    ENTER(gpu, handle, CALL_READING);
    if (temperature && temperature->version != STRUCT_VERSION(Temperature, 1))
        return WRONG_STRUCT_VERSION;
    if (!temperature || temperature->sensor != 0)
        return INVALID_ARGUMENT;
    temperature->celsius = (int32_t)lround(sensor_temperature_c(gpu));
    return SUCCESS;
}
#endif

EXPORT Status nvmlDeviceGetFanSpeed(const Handle *handle, uint32_t *pct)
{
    ENTER(gpu, handle, CALL_READING);
    call_take(gpu, FAN_CALL_S);
    return give_u32(pct, gpu->config.fan_pct);
}

static Status give_clock(uint32_t *mhz, uint32_t type, double core_mhz, double memory_mhz)
{
    if (type > CLOCK_VIDEO)
        return INVALID_ARGUMENT;
    return give_u32(mhz, type == CLOCK_MEMORY ? memory_mhz : core_mhz);
}

EXPORT Status nvmlDeviceGetClockInfo(const Handle *handle, uint32_t type, uint32_t *mhz)
{
    ENTER(gpu, handle, CALL_READING);
    return give_clock(mhz, type, sensor_clock_mhz(gpu), config_memory_mhz(&gpu->config));
}

EXPORT Status nvmlDeviceGetMaxClockInfo(const Handle *handle, uint32_t type, uint32_t *mhz)
{
    ENTER(gpu, handle, CALL_READING);
    return give_clock(mhz, type, gpu->config.clock_max_mhz, gpu->config.memory_clock_mhz);
}

EXPORT Status nvmlDeviceGetApplicationsClock(const Handle *handle, uint32_t type, uint32_t *mhz)
{
    ENTER(gpu, handle, CALL_READING);
    const Config *config = &gpu->config;
    if (config->application_control != APPLICATION_OK)
        return config->application_control == APPLICATION_DEPRECATED ? DEPRECATED : NOT_SUPPORTED;
    return give_clock(mhz, type, fmin(config->application_mhz, config->clock_max_mhz),
                      fmin(config->application_memory_mhz, config->memory_clock_mhz));
}

EXPORT Status nvmlDeviceGetDefaultApplicationsClock(const Handle *handle, uint32_t type,
                                                    uint32_t *mhz)
{
    return nvmlDeviceGetApplicationsClock(handle, type, mhz)
               ?: nvmlDeviceGetMaxClockInfo(handle, type, mhz);
}

#if DRIVER >= 510
EXPORT Status nvmlDeviceGetGpcClkVfOffset(const Handle *handle, int32_t *mhz)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u32((uint32_t *)mhz, gpu->config.clock_offset_mhz);
}
#endif

#if DRIVER >= 555
EXPORT Status nvmlDeviceGetClockOffsets(const Handle *handle, ClockOffset *offset)
{
    enum { LAST_STATE = 15, WIDEST_MHZ = 1000 };
    ENTER(gpu, handle, CALL_READING);
    if (offset && offset->version != STRUCT_VERSION(ClockOffset, 1))
        return WRONG_STRUCT_VERSION;
    if (!offset || offset->type > CLOCK_VIDEO || offset->state > LAST_STATE)
        return INVALID_ARGUMENT;
    if (isnan(gpu->config.clock_offset_mhz))
        return NOT_SUPPORTED;
    offset->mhz = offset->type == CLOCK_MEMORY ? 0 : (int32_t)gpu->config.clock_offset_mhz;
    offset->min_mhz = -WIDEST_MHZ;
    offset->max_mhz = WIDEST_MHZ;
    return SUCCESS;
}
#endif

EXPORT Status nvmlDeviceGetPerformanceState(const Handle *handle, uint32_t *state)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u32(state, gpu->operation.busy > 0 ? 0 : 8);
}

EXPORT Status nvmlDeviceGetCurrentClocksThrottleReasons(const Handle *handle, uint64_t *reasons)
{
    ENTER(gpu, handle, CALL_READING);
    if (!reasons)
        return INVALID_ARGUMENT;
    *reasons = gpu->operation.reasons | gpu->config.throttle;
    return SUCCESS;
}
#if DRIVER >= 535
ALIAS(nvmlDeviceGetCurrentClocksEventReasons, nvmlDeviceGetCurrentClocksThrottleReasons);
#endif
