#include "device/nvml_call.h"

static double field_value(NvmlField field)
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
        values[i] = gave ? field_value(fields[i]) : NAN;
    }
}

double nvml_call_field(NvmlGpu *gpu, uint32_t id, uint32_t scope)
{
    double value;
    nvml_call_fields(gpu, &(NvmlField){.id = id, .scope = scope}, 1, &value);
    return value;
}

/* The older call counts the driver's own reserve as used, so it serves only where it must. */
void nvml_call_memory(NvmlGpu *gpu, NvmlDevice handle, double *used_mib, double *total_mib)
{
    NvmlMemoryV2 memory = {.version = NVML_STRUCT_VERSION(NvmlMemoryV2, 2)};
    NvmlStatus status = gpu->api->memory_v2(handle, &memory);
    if (status == NVML_FUNCTION_NOT_FOUND || status == NVML_ARGUMENT_VERSION_MISMATCH) {
        NvmlMemory older = {0};
        status = gpu->api->memory(handle, &older);
        memory.total = older.total;
        memory.used = older.used;
    }
    if (nvml_call_gave(gpu, status) && memory.total > 0) {
        *used_mib = reading_mib((double)memory.used);
        *total_mib = reading_mib((double)memory.total);
    }
}

void nvml_call_text(NvmlDevice handle, NvmlStatus (*call)(NvmlDevice, char *, uint32_t), char *text,
                    uint32_t size)
{
    char answer[UUID_SIZE] = "";
    if (call(handle, answer, sizeof answer) == NVML_SUCCESS) {
        answer[sizeof answer - 1] = '\0';
        g_strlcpy(text, answer, size);
    }
}
