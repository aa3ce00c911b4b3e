#include "device/nvml_api.h"
#include "device/throttle.h"
#include "guardian/actuator.h"

#include <stdlib.h>

/* X(member, symbol after "nvmlDevice", parameters) */
#define CONTROL_FUNCTIONS(X)                                                            \
    X(by_uuid, GetHandleByUUID, const char *, NvmlDevice *)                             \
    X(memory_clocks, GetSupportedMemoryClocks, NvmlDevice, uint32_t *, uint32_t *)      \
    X(clocks, GetSupportedGraphicsClocks, NvmlDevice, uint32_t, uint32_t *, uint32_t *) \
    X(lock, SetGpuLockedClocks, NvmlDevice, uint32_t, uint32_t)                         \
    X(unlock, ResetGpuLockedClocks, NvmlDevice)                                         \
    X(lock_memory, SetMemoryLockedClocks, NvmlDevice, uint32_t, uint32_t)               \
    X(unlock_memory, ResetMemoryLockedClocks, NvmlDevice)                               \
    X(set_cap, SetPowerManagementLimit, NvmlDevice, uint32_t)                           \
    X(set_persistence, SetPersistenceMode, NvmlDevice, uint32_t)                        \
    X(set_compute_mode, SetComputeMode, NvmlDevice, uint32_t)

typedef struct {
    NvmlApi api;
    NvmlDevice handle;
#define X(member, symbol, ...) NvmlStatus (*member)(__VA_ARGS__);
    CONTROL_FUNCTIONS(X)
#undef X
} Device;

static bool check(const Device *device, NvmlStatus status, GError **error)
{
    if (status == NVML_SUCCESS)
        return true;
    if (status == NVML_NO_PERMISSION)
        return error_fail(error, "the driver denies permission, even to root; a container needs "
                                 "--cap-add SYS_ADMIN");
    if (status == NVML_NOT_SUPPORTED || status == NVML_FUNCTION_NOT_FOUND)
        return error_fail(error, "that is not supported by this GPU or its driver");
    return error_fail(error, "the driver answers '%s'", nvml_api_describe(&device->api, status));
}

/* While it is open the driver stays loaded, and so keeps the settings without persistence mode. */
static void *nvml_open(const char *key, G_GNUC_UNUSED const char *sysroot, GError **error)
{
    g_autofree Device *device = g_new0(Device, 1);
    if (!nvml_api_load(&device->api, error) || !check(device, device->api.init(), error))
        return NULL;
#define X(member, symbol, ...) device->member = nvml_api_find(&device->api, "nvmlDevice" #symbol);
    CONTROL_FUNCTIONS(X)
#undef X
    char uuid[UUID_SIZE] = "";
    NvmlStatus status = device->by_uuid(key, &device->handle);
    if (status == NVML_SUCCESS)
        status = device->api.uuid(device->handle, uuid, sizeof uuid - 1);
    if (status == NVML_SUCCESS && g_str_equal(uuid, key) && g_str_has_prefix(key, "GPU-"))
        return g_steal_pointer(&device);
    error_set(error, ERROR_FAILED, "the driver cannot reach a GPU with this UUID");
    device->api.shutdown();
    return NULL;
}

static void nvml_close(void *data)
{
    Device *device = data;
    device->api.shutdown();
    g_free(device);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void take_steps(KnobState *state, const uint32_t *mhz, uint32_t count)
{
    state->count = MIN(count, KNOB_MOST_STEPS);
    for (unsigned i = 0; i < state->count; i++)
        state->steps[i] = mhz[i];
    qsort(state->steps, state->count, sizeof *state->steps, ascending);
    state->least = state->steps[0];
    state->top = state->most = state->steps[MAX(state->count, 1) - 1];
}

static double running_clock(const Device *device, NvmlClock clock)
{
    uint32_t mhz;
    uint64_t reasons = THROTTLE_SLOWING;
    if (device->api.event_reasons(device->handle, &reasons) != NVML_SUCCESS)
        device->api.throttle_reasons(device->handle, &reasons);
    if (reasons & THROTTLE_SLOWING ||
        device->api.clock(device->handle, clock, &mhz) != NVML_SUCCESS)
        return NAN;
    return mhz;
}

static bool describe_clock(const Device *device, bool of_memory, KnobState *state, GError **error)
{
    uint32_t chip, mhz[KNOB_MOST_STEPS], count = KNOB_MOST_STEPS;
    if (device->api.architecture(device->handle, &chip) == NVML_SUCCESS &&
        chip < (of_memory ? NVML_ARCH_AMPERE : NVML_ARCH_VOLTA))
        return error_fail(error, "that is not supported before %s; the power cap is",
                          of_memory ? "Ampere" : "Volta");
    if (!check(device, device->memory_clocks(device->handle, &count, mhz), error))
        return false;
    take_steps(state, mhz, count);
    if (!of_memory) {
        count = KNOB_MOST_STEPS;
        if (!check(device, device->clocks(device->handle, (uint32_t)state->most, &count, mhz),
                   error))
            return false;
        take_steps(state, mhz, count);
    }
    NvmlClock clock = of_memory ? NVML_CLOCK_MEMORY : NVML_CLOCK_GRAPHICS;
    uint32_t top;
    if (device->api.top_clock(device->handle, clock, &top) == NVML_SUCCESS)
        state->top = MIN(state->top, top);
    state->running = running_clock(device, clock);
    return check(device, count > 0 ? NVML_SUCCESS : NVML_NOT_SUPPORTED, error);
}

static bool read_now(const Device *device, NvmlStatus (*call)(NvmlDevice, uint32_t *), double scale,
                     KnobState *state, GError **error)
{
    uint32_t value;
    if (!check(device, call(device->handle, &value), error))
        return false;
    state->now.low = state->now.high = value / scale;
    state->readable = true;
    return true;
}

static bool nvml_describe(void *data, Knob knob, KnobState *state, GError **error)
{
    const Device *device = data;
    uint32_t least, most;
    switch (knob) {
    case KNOB_PERSISTENCE:
        take_steps(state, (uint32_t[]){0, 1}, 2);
        return read_now(device, device->api.persistence, 1, state, error);
    case KNOB_COMPUTE_MODE:
        take_steps(state, (uint32_t[]){COMPUTE_DEFAULT, COMPUTE_EXCLUSIVE}, 2);
        return read_now(device, device->api.compute_mode, 1, state, error);
    case KNOB_POWER_CAP:
        if (!check(device, device->api.cap_range(device->handle, &least, &most), error))
            return false;
        state->least = least / 1000.0;
        state->most = most / 1000.0;
        return read_now(device, device->api.cap, 1000, state, error);
    default:
        return describe_clock(device, knob == KNOB_MEM_CLOCK, state, error);
    }
}

static NvmlStatus apply(const Device *device, Knob knob, const KnobValue *value)
{
    NvmlDevice gpu = device->handle;
    if (!known(value->high))
        return knob == KNOB_CLOCK ? device->unlock(gpu) : device->unlock_memory(gpu);
    switch (knob) {
    case KNOB_PERSISTENCE:
        return device->set_persistence(gpu, (uint32_t)value->high);
    case KNOB_COMPUTE_MODE:
        return device->set_compute_mode(gpu, (uint32_t)value->high);
    case KNOB_POWER_CAP:
        return device->set_cap(gpu, (uint32_t)lround(value->high * 1000));
    case KNOB_MEM_CLOCK:
        return device->lock_memory(gpu, (uint32_t)value->low, (uint32_t)value->high);
    default:
        return device->lock(gpu, (uint32_t)value->low, (uint32_t)value->high);
    }
}

static bool nvml_set(void *data, Knob knob, const KnobValue *value, GError **error)
{
    NvmlStatus status = apply(data, knob, value);
    bool refused = status == NVML_NO_PERMISSION || status == NVML_NOT_SUPPORTED ||
                   status == NVML_FUNCTION_NOT_FOUND || status == NVML_INVALID_ARGUMENT;
    if (!check(data, status, error) && refused)
        (*error)->code = ACTUATOR_REFUSED;
    return status == NVML_SUCCESS;
}

const Actuator NVML_ACTUATOR = {&NVML_BACKEND, nvml_open, nvml_close, nvml_describe, nvml_set};
