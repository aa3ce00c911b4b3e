#include "device/metric.h"

const MetricInfo METRICS[METRIC_COUNT] = {
    [METRIC_POWER] = {"power_w", "power", "W", 2, METRIC_QUANTITY},
    [METRIC_ENERGY] = {"energy_counter_j", "energy counter", "J", 3, METRIC_QUANTITY},
    [METRIC_MEM_USED] = {"mem_used_mib", "memory", "MiB", 0, METRIC_QUANTITY},
    [METRIC_MEM_TOTAL] = {"mem_total_mib", "memory size", "MiB", 0, METRIC_QUANTITY},
    [METRIC_GTT_USED] = {"gtt_used_mib", "GTT", "MiB", 0, METRIC_QUANTITY},
    [METRIC_GTT_TOTAL] = {"gtt_total_mib", "GTT size", "MiB", 0, METRIC_QUANTITY},
    [METRIC_GPU_UTIL] = {"gpu_util_pct", "utilisation", "%", 0, METRIC_QUANTITY},
    [METRIC_MEM_UTIL] = {"mem_util_pct", "memory utilisation", "%", 0, METRIC_QUANTITY},
    [METRIC_TEMP] = {"temp_c", "temperature", "C", 0, METRIC_QUANTITY},
    [METRIC_POWER_CAP] = {"power_cap_w", "power cap", "W", 0, METRIC_QUANTITY},
    [METRIC_CLOCK] = {"clock_mhz", "clock", "MHz", 0, METRIC_QUANTITY},
    [METRIC_SM_CLOCK] = {"sm_clock_mhz", "SM clock", "MHz", 0, METRIC_QUANTITY},
    [METRIC_MEM_CLOCK] = {"mem_clock_mhz", "memory clock", "MHz", 0, METRIC_QUANTITY},
    [METRIC_FAN] = {"fan_pct", "fan", "%", 0, METRIC_QUANTITY},
    [METRIC_FAN_RPM] = {"fan_rpm", "fan speed", "rpm", 0, METRIC_QUANTITY},
    [METRIC_THROTTLE] = {"throttle_reasons", "throttle reasons", "", 0, METRIC_REASONS},
    [METRIC_PERSISTENCE] = {"persistence_mode", "persistence mode", "", 0, METRIC_SWITCH},
    [METRIC_COMPUTE_MODE] = {"compute_mode", "compute mode", "", 0, METRIC_MODE},
    [METRIC_PROCESSES] = {"process_count", "processes", "", 0, METRIC_QUANTITY},
};

const char *metric_compute_mode_name(ComputeMode mode)
{
    switch (mode) {
    case COMPUTE_DEFAULT:
        return "default";
    case COMPUTE_PROHIBITED:
        return "prohibited";
    default:
        return "exclusive";
    }
}
