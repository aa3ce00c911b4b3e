/* What can be read from a GPU. A new metric is one name here, one row in metric.c and one line in
 * each back end that has it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    METRIC_POWER,
    METRIC_ENERGY, /* the hardware's counter, from an arbitrary start; it may be stuck or reset */
    METRIC_MODULE_POWER,  /* of the GPU with the CPU and memory of its module; read with power */
    METRIC_MODULE_ENERGY, /* a counter that covers those, in place of METRIC_ENERGY */
    METRIC_MEM_USED,
    METRIC_MEM_TOTAL,
    METRIC_GTT_USED,
    METRIC_GTT_TOTAL,
    METRIC_GPU_UTIL,
    METRIC_MEM_UTIL,
    METRIC_TEMP,
    METRIC_POWER_CAP,
    METRIC_CLOCK,
    METRIC_SM_CLOCK,
    METRIC_MEM_CLOCK,
    METRIC_FAN,
    METRIC_FAN_RPM,
    METRIC_THROTTLE,     /* a mask of Throttle */
    METRIC_PERSISTENCE,  /* 0 or 1 */
    METRIC_COMPUTE_MODE, /* a ComputeMode */
    METRIC_PROCESSES,    /* how many; unknown when they cannot be listed */
    METRIC_MEM_TEMP,
    METRIC_ENCODER_UTIL,
    METRIC_DECODER_UTIL,
    METRIC_VIDEO_UTIL, /* where the driver does not tell those two apart */
    METRIC_ECC_CORRECTED,
    METRIC_ECC_UNCORRECTED,
    METRIC_PCIE_TX,
    METRIC_PCIE_RX,
    METRIC_PCIE_TX_BOUND, /* where the driver counts packets, not bytes */
    METRIC_PCIE_RX_BOUND,
    METRIC_NVLINK_TX,
    METRIC_NVLINK_RX,
    METRIC_SM_ACTIVE,
    METRIC_TENSOR_ACTIVE,
    METRIC_GRAPHICS_ACTIVE,
    METRIC_DRAM_ACTIVE,
    METRIC_FP64_ACTIVE,
    METRIC_FP32_ACTIVE,
    METRIC_FP16_ACTIVE,
    METRIC_INTEGER_ACTIVE,
    METRIC_MEM_RESERVED,
    METRIC_VGPU_LICENSED,
    METRIC_PCIE_REPLAYS,
    METRIC_ROWS_CORRECTED, /* rows of memory that were remapped after corrected errors */
    METRIC_ROWS_UNCORRECTED,
    METRIC_REMAP_PENDING,
    METRIC_REMAP_FAILED,
    METRIC_RETIRED_PAGES, /* what AMD, and NVIDIA before Ampere, do instead of remapping */
    METRIC_RETIREMENT_PENDING,
    METRIC_RETIREMENT_FAILED,
    METRIC_NEEDS_RECOVERY,
    METRIC_XIDS, /* since the first reading that wanted one of METRICS_XID */
    METRIC_CRITICAL_XIDS,
    METRIC_LAST_XID, /* 0 for none */
    METRIC_LAST_CRITICAL_XID,
    METRIC_BUSY_PROCESSES, /* with METRIC_PROCESSES, it gives each process its util_pct */
    METRIC_INSTANCES,      /* it fills in the reading's instances */
    METRIC_COUNT
} Metric;

typedef enum { COMPUTE_DEFAULT = 0, COMPUTE_PROHIBITED = 2, COMPUTE_EXCLUSIVE = 3 } ComputeMode;

typedef enum {
    METRIC_QUANTITY,
    METRIC_TOTAL,
    METRIC_SWITCH, /* on or off */
    METRIC_FLAG,   /* yes or no */
    METRIC_MODE,
    METRIC_REASONS
} MetricKind;

typedef struct {
    const char *key; /* in JSON; it carries the unit */
    const char *title;
    const char *unit;
    int decimals;
    MetricKind kind;                  /* a total only grows, until it is reset */
    const char *series;               /* for Prometheus, without prefix, unit or type */
    const char *nvidia, *amd, *intel; /* where it comes from, or NULL */
    struct {
        const char *name; /* dcgm-exporter's, or NULL */
        double scale;     /* from our unit to its */
    } dcgm;
} MetricInfo;

extern const MetricInfo METRICS[METRIC_COUNT];

typedef uint64_t MetricSet;
#define METRIC_BIT(metric) ((MetricSet)1 << (metric))
#define METRICS_ALL (METRIC_BIT(METRIC_COUNT) - 1)
#define METRIC_RANGE(first, last) (METRIC_BIT((last) + 1) - METRIC_BIT(first))
G_STATIC_ASSERT(METRIC_COUNT < 64);

#define METRICS_XID METRIC_RANGE(METRIC_XIDS, METRIC_LAST_CRITICAL_XID)
#define METRICS_ECC METRIC_RANGE(METRIC_ECC_CORRECTED, METRIC_ECC_UNCORRECTED)
#define METRICS_HEALTH (METRICS_ECC | METRIC_RANGE(METRIC_PCIE_REPLAYS, METRIC_LAST_CRITICAL_XID))

/* Those that are read when the GPUs are opened. The rest may be slow, and are read only on request.
 */
#define METRICS_BASIC (METRIC_BIT(METRIC_PROCESSES + 1) - 1)

static inline bool metric_in(MetricSet set, Metric metric)
{
    return set & METRIC_BIT(metric);
}

/* The value of --fields: keys, "basic" or "all", with commas between. The names in `idle`, if it is
 * given, are allowed and add nothing. */
bool metric_parse_fields(const char *list, char **idle, MetricSet *set, GError **error);

const char *metric_compute_mode_name(ComputeMode mode);
