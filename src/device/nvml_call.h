/* What the readers of an NVIDIA GPU share: its state, and calls that note how they ended. */
#pragma once

#include "device/nvml_api.h"
#include "device/reading.h"

typedef struct NvmlActivity NvmlActivity;
typedef struct NvmlHealth NvmlHealth;

typedef struct {
    const NvmlApi *api;
    NvmlDevice handle; /* NULL until it is attached */
    bool sensor_chosen, has_instant_power, has_module_power;
    uint32_t power_scope;  /* of METRIC_POWER: the module's, if the GPU alone has no sensor */
    Metric counter_metric; /* what its counter is reported as; METRIC_COUNT if that is not known */
    uint16_t pci_device_id;
    const Reading *reading;        /* the one under way */
    NvmlStatus fatal;              /* of the reading under way: the answer that showed it lost */
    unsigned successes, mysteries; /* of the reading under way: calls that gave 0, and 999 */
    void *entries;                 /* room for its process lists */
    uint32_t entry_room;
    NvmlActivity *activity; /* NULL until such a metric is wanted */
    NvmlHealth *health;     /* likewise */
} NvmlGpu;

/* Whether a call gave a value. It also keeps the evidence that tells a lost GPU from one which
 * merely lacks a sensor. */
static inline bool nvml_call_gave(NvmlGpu *gpu, NvmlStatus status)
{
    reading_beat(gpu->reading);
    gpu->successes += status == NVML_SUCCESS;
    gpu->mysteries += status == NVML_UNKNOWN;
    if (status == NVML_GPU_IS_LOST || status == NVML_RESET_REQUIRED || status == NVML_GPU_NOT_FOUND)
        gpu->fatal = status;
    return status == NVML_SUCCESS;
}

/* The number in a field that was answered, whatever its type. */
double nvml_field_value(NvmlField field);

/* Several fields cost the driver one call. A value that it does not give is unknown. */
void nvml_call_fields(NvmlGpu *gpu, NvmlField *fields, int count, double *values);
double nvml_call_field(NvmlGpu *gpu, uint32_t id, uint32_t scope);
