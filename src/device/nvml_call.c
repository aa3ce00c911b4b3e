#include "device/nvml_call.h"

double nvml_field_value(NvmlField field)
{
    double wide = (double)field.value.u64;
    const double by_type[] = {
        field.value.real, field.value.u32, wide, wide, wide, field.value.i32, field.value.u16,
    };
    return field.type < G_N_ELEMENTS(by_type) ? by_type[field.type] : NAN;
}

void nvml_call_fields(NvmlGpu *gpu, NvmlField *fields, int count, double *values)
{
    for (int i = 0; i < count; i++)
        fields[i].status = NVML_NOT_SUPPORTED;
    NvmlStatus status = gpu->api->fields(gpu->handle, count, fields);
    for (int i = 0; i < count; i++) {
        bool gave = nvml_call_gave(gpu, status == NVML_SUCCESS ? fields[i].status : status);
        values[i] = gave ? nvml_field_value(fields[i]) : NAN;
    }
}

double nvml_call_field(NvmlGpu *gpu, uint32_t id, uint32_t scope)
{
    double value;
    nvml_call_fields(gpu, &(NvmlField){.id = id, .scope = scope}, 1, &value);
    return value;
}
