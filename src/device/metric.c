#include "device/metric.h"

#include "base/error.h"
#include "base/typo.h"
#include "base/units.h"

const MetricInfo METRICS[METRIC_COUNT] = {
    [METRIC_POWER] = {"power_w", "power", "W", 2, METRIC_QUANTITY, .series = "power",
                      .nvidia = "instant power field, else GetPowerUsage", .amd = "hwmon power1",
                      .intel = "change of energy", .dcgm = {"DCGM_FI_DEV_POWER_USAGE", 1}},
    [METRIC_ENERGY] = {"energy_counter_j", "energy counter", "J", 3, METRIC_TOTAL,
                       .series = "hardware_energy", .nvidia = "GetTotalEnergyConsumption",
                       .amd = "gpu_metrics", .intel = "hwmon energy"},
    [METRIC_MODULE_POWER] = {"module_power_w", "module power", "W", 2, METRIC_QUANTITY,
                             .series = "module_power",
                             .nvidia = "instant power field, module scope"},
    [METRIC_MODULE_ENERGY] = {"module_energy_counter_j", "module energy counter", "J", 3,
                              METRIC_TOTAL, .series = "module_hardware_energy",
                              .nvidia = "GetTotalEnergyConsumption on a GH200"},
    [METRIC_MEM_USED] = {"mem_used_mib", "memory", "MiB", 0, METRIC_QUANTITY,
                         .series = "memory_used",
                         .intel = "lmem_avail_bytes, else the sum of fdinfo",
                         .nvidia = "GetMemoryInfo", .amd = "mem_info_vram_used",
                         .dcgm = {"DCGM_FI_DEV_FB_USED", 1}},
    [METRIC_MEM_TOTAL] = {"mem_total_mib", "memory size", "MiB", 0, METRIC_QUANTITY,
                          .series = "memory_size",
                          .intel = "lmem_total_bytes or physical_vram_size_bytes",
                          .nvidia = "GetMemoryInfo", .amd = "mem_info_vram_total",
                          .dcgm = {"DCGM_FI_DEV_FB_TOTAL", 1}},
    [METRIC_GTT_USED] = {"gtt_used_mib", "GTT", "MiB", 0, METRIC_QUANTITY, .series = "gtt_used",
                         .amd = "mem_info_gtt_used"},
    [METRIC_GTT_TOTAL] = {"gtt_total_mib", "GTT size", "MiB", 0, METRIC_QUANTITY,
                          .series = "gtt_size", .amd = "mem_info_gtt_total"},
    [METRIC_GPU_UTIL] = {"gpu_util_pct", "utilisation", "%", 0, METRIC_QUANTITY,
                         .series = "utilization", .intel = "the sum of fdinfo",
                         .nvidia = "GetUtilizationRates", .amd = "gpu_busy_percent",
                         .dcgm = {"DCGM_FI_DEV_GPU_UTIL", 1}},
    [METRIC_MEM_UTIL] = {"mem_util_pct", "memory utilisation", "%", 0, METRIC_QUANTITY,
                         .series = "memory_utilization", .nvidia = "GetUtilizationRates",
                         .amd = "mem_busy_percent", .dcgm = {"DCGM_FI_DEV_MEM_COPY_UTIL", 1}},
    [METRIC_TEMP] = {"temp_c", "temperature", "C", 0, METRIC_QUANTITY, .series = "temperature",
                     .intel = "hwmon temp", .nvidia = "GetTemperature", .amd = "hwmon temp",
                     .dcgm = {"DCGM_FI_DEV_GPU_TEMP", 1}},
    [METRIC_POWER_CAP] = {"power_cap_w", "power cap", "W", 0, METRIC_QUANTITY,
                          .series = "power_cap", .intel = "hwmon power limit",
                          .nvidia = "GetEnforcedPowerLimit", .amd = "hwmon power1_cap",
                          .dcgm = {"DCGM_FI_DEV_ENFORCED_POWER_LIMIT", 1}},
    [METRIC_CLOCK] = {"clock_mhz", "clock", "MHz", 0, METRIC_QUANTITY, .series = "clock",
                      .intel = "gt_act_freq_mhz or act_freq", .nvidia = "GetClockInfo",
                      .amd = "hwmon freq1"},
    [METRIC_SM_CLOCK] = {"sm_clock_mhz", "SM clock", "MHz", 0, METRIC_QUANTITY,
                         .series = "sm_clock", .nvidia = "GetClockInfo",
                         .dcgm = {"DCGM_FI_DEV_SM_CLOCK", 1}},
    [METRIC_MEM_CLOCK] = {"mem_clock_mhz", "memory clock", "MHz", 0, METRIC_QUANTITY,
                          .series = "memory_clock", .nvidia = "GetClockInfo", .amd = "hwmon freq2",
                          .dcgm = {"DCGM_FI_DEV_MEM_CLOCK", 1}},
    [METRIC_FAN] = {"fan_pct", "fan", "%", 0, METRIC_QUANTITY, .series = "fan",
                    .nvidia = "GetFanSpeed", .amd = "hwmon pwm1",
                    .dcgm = {"DCGM_FI_DEV_FAN_SPEED", 1}},
    [METRIC_FAN_RPM] = {"fan_rpm", "fan speed", "rpm", 0, METRIC_QUANTITY, .series = "fan_speed",
                        .intel = "hwmon fan1", .amd = "hwmon fan1"},
    [METRIC_THROTTLE] = {"throttle_reasons", "throttle reasons", "", 0, METRIC_REASONS,
                         .series = "throttled", .intel = "throttle reason files",
                         .nvidia = "GetCurrentClocksEventReasons", .amd = "gpu_metrics",
                         .dcgm = {"DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", 1}},
    [METRIC_PERSISTENCE] = {"persistence_mode", "persistence mode", "", 0, METRIC_SWITCH,
                            .series = "persistence_mode", .nvidia = "GetPersistenceMode"},
    [METRIC_COMPUTE_MODE] = {"compute_mode", "compute mode", "", 0, METRIC_MODE,
                             .series = "compute_mode", .nvidia = "GetComputeMode"},
    [METRIC_PROCESSES] = {"process_count", "processes", "", 0, METRIC_QUANTITY,
                          .series = "processes", .intel = "fdinfo",
                          .nvidia = "the lists of running processes", .amd = "fdinfo and KFD"},
    [METRIC_MEM_TEMP] = {"mem_temp_c", "memory temperature", "C", 0, METRIC_QUANTITY,
                         .series = "memory_temperature", .nvidia = "memory temperature field",
                         .amd = "hwmon temp, labelled mem", .intel = "hwmon temp, labelled vram",
                         .dcgm = {"DCGM_FI_DEV_MEMORY_TEMP", 1}},
    [METRIC_ENCODER_UTIL] = {"encoder_util_pct", "encoder use", "%", 0, METRIC_QUANTITY,
                             .series = "encoder_utilization", .nvidia = "GetEncoderUtilization",
                             .dcgm = {"DCGM_FI_DEV_ENC_UTIL", 1}},
    [METRIC_DECODER_UTIL] = {"decoder_util_pct", "decoder use", "%", 0, METRIC_QUANTITY,
                             .series = "decoder_utilization", .nvidia = "GetDecoderUtilization",
                             .dcgm = {"DCGM_FI_DEV_DEC_UTIL", 1}},
    [METRIC_VIDEO_UTIL] = {"video_util_pct", "video engine use", "%", 0, METRIC_QUANTITY,
                           .series = "video_utilization", .amd = "vcn_busy_percent",
                           .intel = "the sum of fdinfo"},
    [METRIC_ECC_CORRECTED] = {"ecc_corrected_errors", "corrected ECC errors", "", 0, METRIC_TOTAL,
                              .series = "ecc_corrected_errors",
                              .nvidia = "GetTotalEccErrors, volatile", .amd = "ras error counts",
                              .dcgm = {"DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", 1}},
    [METRIC_ECC_UNCORRECTED] = {"ecc_uncorrected_errors", "uncorrected ECC errors", "", 0,
                                METRIC_TOTAL, .series = "ecc_uncorrected_errors",
                                .nvidia = "GetTotalEccErrors, volatile", .amd = "ras error counts",
                                .dcgm = {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", 1}},
    [METRIC_PCIE_TX] = {"pcie_tx_mib_per_s", "PCIe sent", "MiB/s", 1, METRIC_QUANTITY,
                        .series = "pcie_transmit", .nvidia = "GetPcieThroughput",
                        .dcgm = {"DCGM_FI_PROF_PCIE_TX_BYTES", BYTES_PER_MIB}},
    [METRIC_PCIE_RX] = {"pcie_rx_mib_per_s", "PCIe received", "MiB/s", 1, METRIC_QUANTITY,
                        .series = "pcie_receive", .nvidia = "GetPcieThroughput",
                        .dcgm = {"DCGM_FI_PROF_PCIE_RX_BYTES", BYTES_PER_MIB}},
    [METRIC_PCIE_TX_BOUND] = {"pcie_tx_bound_mib_per_s", "PCIe sent at most", "MiB/s", 1,
                              METRIC_QUANTITY, .series = "pcie_transmit_bound", .amd = "pcie_bw"},
    [METRIC_PCIE_RX_BOUND] = {"pcie_rx_bound_mib_per_s", "PCIe received at most", "MiB/s", 1,
                              METRIC_QUANTITY, .series = "pcie_receive_bound", .amd = "pcie_bw"},
    [METRIC_NVLINK_TX] = {"nvlink_tx_mib_per_s", "NVLink sent", "MiB/s", 1, METRIC_QUANTITY,
                          .series = "nvlink_transmit", .nvidia = "change of the NVLink data field",
                          .dcgm = {"DCGM_FI_PROF_NVLINK_TX_BYTES", BYTES_PER_MIB}},
    [METRIC_NVLINK_RX] = {"nvlink_rx_mib_per_s", "NVLink received", "MiB/s", 1, METRIC_QUANTITY,
                          .series = "nvlink_receive", .nvidia = "change of the NVLink data field",
                          .dcgm = {"DCGM_FI_PROF_NVLINK_RX_BYTES", BYTES_PER_MIB}},
    [METRIC_SM_ACTIVE] = {"sm_active_pct", "SM activity", "%", 1, METRIC_QUANTITY,
                          .series = "sm_active", .nvidia = "GPM",
                          .dcgm = {"DCGM_FI_PROF_SM_ACTIVE", 0.01}},
    [METRIC_TENSOR_ACTIVE] = {"tensor_active_pct", "tensor activity", "%", 1, METRIC_QUANTITY,
                              .series = "tensor_active", .nvidia = "GPM",
                              .dcgm = {"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", 0.01}},
    [METRIC_GRAPHICS_ACTIVE] = {"graphics_active_pct", "graphics engine activity", "%", 1,
                                METRIC_QUANTITY, .series = "graphics_active", .nvidia = "GPM",
                                .dcgm = {"DCGM_FI_PROF_GR_ENGINE_ACTIVE", 0.01}},
    [METRIC_DRAM_ACTIVE] = {"dram_active_pct", "DRAM activity", "%", 1, METRIC_QUANTITY,
                            .series = "dram_active", .nvidia = "GPM",
                            .dcgm = {"DCGM_FI_PROF_DRAM_ACTIVE", 0.01}},
    [METRIC_FP64_ACTIVE] = {"fp64_active_pct", "FP64 activity", "%", 1, METRIC_QUANTITY,
                            .series = "fp64_active", .nvidia = "GPM",
                            .dcgm = {"DCGM_FI_PROF_PIPE_FP64_ACTIVE", 0.01}},
    [METRIC_FP32_ACTIVE] = {"fp32_active_pct", "FP32 activity", "%", 1, METRIC_QUANTITY,
                            .series = "fp32_active", .nvidia = "GPM",
                            .dcgm = {"DCGM_FI_PROF_PIPE_FP32_ACTIVE", 0.01}},
    [METRIC_FP16_ACTIVE] = {"fp16_active_pct", "FP16 activity", "%", 1, METRIC_QUANTITY,
                            .series = "fp16_active", .nvidia = "GPM",
                            .dcgm = {"DCGM_FI_PROF_PIPE_FP16_ACTIVE", 0.01}},
    [METRIC_INTEGER_ACTIVE] = {"integer_active_pct", "integer activity", "%", 1, METRIC_QUANTITY,
                               .series = "integer_active", .nvidia = "GPM",
                               .dcgm = {"DCGM_FI_PROF_PIPE_INT_ACTIVE", 0.01}},
    [METRIC_MEM_RESERVED] = {"mem_reserved_mib", "reserved memory", "MiB", 0, METRIC_QUANTITY,
                             .series = "memory_reserved", .nvidia = "GetMemoryInfo",
                             .dcgm = {"DCGM_FI_DEV_FB_RESERVED", 1}},
    [METRIC_VGPU_LICENSED] = {"vgpu_licensed", "vGPU licence", "", 0, METRIC_FLAG,
                              .series = "vgpu_licensed", .nvidia = "GetGridLicensableFeatures",
                              .dcgm = {"DCGM_FI_DEV_VGPU_LICENSE_STATUS", 1}},
    [METRIC_PCIE_REPLAYS] = {"pcie_replays", "PCIe replays", "", 0, METRIC_TOTAL,
                             .series = "pcie_replays", .nvidia = "GetPcieReplayCounter",
                             .amd = "pcie_replay_count",
                             .dcgm = {"DCGM_FI_DEV_PCIE_REPLAY_COUNTER", 1}},
    [METRIC_ROWS_CORRECTED] = {"remapped_rows_corrected", "remapped rows, corrected", "", 0,
                               METRIC_TOTAL, .series = "remapped_rows_corrected",
                               .nvidia = "GetRemappedRows",
                               .dcgm = {"DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", 1}},
    [METRIC_ROWS_UNCORRECTED] = {"remapped_rows_uncorrected", "remapped rows, uncorrected", "", 0,
                                 METRIC_TOTAL, .series = "remapped_rows_uncorrected",
                                 .nvidia = "GetRemappedRows",
                                 .dcgm = {"DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", 1}},
    [METRIC_REMAP_PENDING] = {"row_remap_pending", "pending row remap", "", 0, METRIC_FLAG,
                              .series = "row_remap_pending", .nvidia = "GetRemappedRows",
                              .dcgm = {"DCGM_FI_DEV_ROW_REMAP_PENDING", 1}},
    [METRIC_REMAP_FAILED] = {"row_remap_failed", "failed row remap", "", 0, METRIC_FLAG,
                             .series = "row_remap_failed", .nvidia = "GetRemappedRows",
                             .dcgm = {"DCGM_FI_DEV_ROW_REMAP_FAILURE", 1}},
    [METRIC_RETIRED_PAGES] = {"retired_pages", "retired pages", "", 0, METRIC_TOTAL,
                              .series = "retired_pages", .nvidia = "GetRetiredPages",
                              .amd = "ras/gpu_vram_bad_pages"},
    [METRIC_RETIREMENT_PENDING] = {"page_retirement_pending", "pending page retirement", "", 0,
                                   METRIC_FLAG, .series = "page_retirement_pending",
                                   .nvidia = "GetRetiredPagesPendingStatus",
                                   .amd = "ras/gpu_vram_bad_pages",
                                   .dcgm = {"DCGM_FI_DEV_RETIRED_PENDING", 1}},
    [METRIC_RETIREMENT_FAILED] = {"page_retirement_failed", "failed page retirement", "", 0,
                                  METRIC_FLAG, .series = "page_retirement_failed",
                                  .amd = "ras/gpu_vram_bad_pages"},
    [METRIC_NEEDS_RECOVERY] = {"needs_recovery", "need of a reset or reboot", "", 0, METRIC_FLAG,
                               .series = "needs_recovery", .nvidia = "recovery action field"},
    [METRIC_XIDS] = {"xid_errors", "new Xid errors", "", 0, METRIC_TOTAL, .series = "xid_errors",
                     .nvidia = "Xid events"},
    [METRIC_CRITICAL_XIDS] = {"critical_xid_errors", "new critical Xid errors", "", 0, METRIC_TOTAL,
                              .series = "critical_xid_errors", .nvidia = "Xid events"},
    [METRIC_LAST_XID] = {"last_xid", "last new Xid", "", 0, METRIC_QUANTITY, .series = "last_xid",
                         .nvidia = "Xid events", .dcgm = {"DCGM_FI_DEV_XID_ERRORS", 1}},
    [METRIC_LAST_CRITICAL_XID] = {"last_critical_xid", "last new critical Xid", "", 0,
                                  METRIC_QUANTITY, .series = "last_critical_xid",
                                  .nvidia = "Xid events"},
    [METRIC_BUSY_PROCESSES] = {"busy_process_count", "busy processes", "", 0, METRIC_QUANTITY,
                               .series = "busy_processes", .nvidia = "GetProcessUtilization",
                               .amd = "fdinfo and KFD cu_occupancy", .intel = "fdinfo"},
    [METRIC_INSTANCES] = {"mig_instance_count", "MIG instances", "", 0, METRIC_QUANTITY,
                          .series = "mig_instances", .nvidia = "GetMigDeviceHandleByIndex"},
};

static bool add_field(const char *name, MetricSet *set, GError **error)
{
    const char *keys[METRIC_COUNT + 1] = {0};
    MetricSet named = g_str_equal(name, "all")     ? METRICS_ALL
                      : g_str_equal(name, "basic") ? METRICS_BASIC
                                                   : 0;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        keys[metric] = METRICS[metric].key;
        named |= g_str_equal(name, keys[metric]) ? METRIC_BIT(metric) : 0;
    }
    *set |= named;
    if (named)
        return true;
    return error_usage(
        error,
        "--fields: there is no metric '%s'; the nearest is %s, and 'gpugauge metrics' lists them",
        name, typo_nearest(name, keys));
}

bool metric_parse_fields(const char *list, char **idle, MetricSet *set, GError **error)
{
    *set = 0;
    g_auto(GStrv) names = g_strsplit(list, ",", -1);
    for (char **name = names; *name; name++) {
        if (!*g_strstrip(*name) || (idle && g_strv_contains((const char *const *)idle, *name)))
            continue;
        if (!add_field(*name, set, error))
            return false;
    }
    return true;
}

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
