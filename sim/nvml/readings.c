/* Power, energy, activity, temperature and clocks. */
#include "model/sensors.h"
#include "nvml/call.h"

#include <math.h>

enum { CLOCK_GRAPHICS, CLOCK_SM, CLOCK_MEMORY, CLOCK_VIDEO };
enum { TYPE_U32 = 1, TYPE_U64 = 3 };
enum {
    FIELD_MEMORY_TEMPERATURE = 82,
    FIELD_ENERGY = 83,
    FIELD_NVLINK_TX = 138,
    FIELD_NVLINK_RX,
    FIELD_MEAN_POWER = 185,
    FIELD_INSTANT_POWER,
    FIELD_MIN_CAP,
    FIELD_MAX_CAP,
    FIELD_DEFAULT_CAP,
    FIELD_ENFORCED_CAP,
    FIELD_SCOPED_ENERGY,
    FIELD_REQUESTED_CAP,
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
    if (DRIVER < 535 && id >= FIELD_MEAN_POWER)
        return NAN;
    switch (id) {
    case FIELD_MEMORY_TEMPERATURE:
        return isnan(config->memory_warmer_c) ? 0
                                              : sensor_temperature_c(gpu) + config->memory_warmer_c;
    case FIELD_ENERGY:
    case FIELD_SCOPED_ENERGY:
        return sensor_counter_j(gpu) * 1000;
    case FIELD_MEAN_POWER:
        return sensor_mean_w(gpu) * 1000;
    case FIELD_INSTANT_POWER:
        return sensor_instant_w(gpu) * 1000;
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
    enum { LINKS = 4 };
    bool all = field->scope == UINT32_MAX;
    if (DRIVER < 450 || gpu->config.no_nvlink || (!all && field->scope >= LINKS))
        return NAN;
    Flow flow = field->id == FIELD_NVLINK_TX ? FLOW_NVLINK_TX : FLOW_NVLINK_RX;
    return sim_gpu_flows(gpu).total[flow] * 1024 / (all ? 1 : LINKS);
}

EXPORT Status nvmlDeviceGetFieldValues(const Handle *handle, int count, Field *fields)
{
    ENTER(gpu, handle, CALL_READING);
    if (count <= 0 || !fields)
        return INVALID_ARGUMENT;
    for (Field *field = fields; field < fields + count; field++) {
        bool of_link = field->id == FIELD_NVLINK_TX || field->id == FIELD_NVLINK_RX;
        double value = of_link             ? nvlink_value(gpu, field)
                       : field->scope == 0 ? field_value(gpu, field->id)
                                           : NAN;
        bool wide = of_link || field->id == FIELD_ENERGY || field->id == FIELD_SCOPED_ENERGY;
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
    double busy_pct = sensor_busy_pct(gpu);
    return give_u32(&rates->gpu_pct, busy_pct) ?: give_u32(&rates->memory_pct, 0.4 * busy_pct);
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
    return give_clock(mhz, type, gpu->operation.clock_mhz,
                      gpu->config.memory_lock.max_mhz ?: TOP_MEMORY_MHZ);
}

EXPORT Status nvmlDeviceGetMaxClockInfo(const Handle *handle, uint32_t type, uint32_t *mhz)
{
    ENTER(gpu, handle, CALL_READING);
    return give_clock(mhz, type, gpu->config.clock_max_mhz, TOP_MEMORY_MHZ);
}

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
