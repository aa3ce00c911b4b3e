/* Clock locks, application clocks, the power cap, persistence and compute mode. As on a real GPU,
 * no call gives a lock back. */
#include "nvml/call.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

static const uint32_t BOUND_TDP = 0xFFFFFF01, BOUND_UNLIMITED = 0xFFFFFF02;
enum { MEMORY_CLOCK_COUNT = 3 };

/* Highest first. */
static uint32_t memory_clock_mhz(const Config *config, unsigned rank)
{
    return (uint32_t)config->memory_clock_mhz * (MEMORY_CLOCK_COUNT - rank) / MEMORY_CLOCK_COUNT;
}

static uint32_t snap_memory_clock(const Config *config, uint32_t mhz)
{
    unsigned rank = 0;
    while (rank + 1 < MEMORY_CLOCK_COUNT && memory_clock_mhz(config, rank) > mhz)
        rank++;
    return memory_clock_mhz(config, rank);
}

static Status change_lock(Config *config, uint32_t min, uint32_t max)
{
    bool symbolic = max == BOUND_TDP || max == BOUND_UNLIMITED;
    if (symbolic != (min == BOUND_TDP || min == BOUND_UNLIMITED) || (!symbolic && min > max))
        return INVALID_ARGUMENT;
    if (config->clock_control == CONTROL_IGNORED)
        return SUCCESS;
    ClockLock lock = {config_snap_clock(config, min == BOUND_UNLIMITED ? 0 : min),
                      config_snap_clock(config, max)};
    config->lock = min == BOUND_UNLIMITED && max == BOUND_UNLIMITED ? (ClockLock){0} : lock;
    return SUCCESS;
}

static Status change_memory_lock(Config *config, uint32_t min, uint32_t max)
{
    if (min > max)
        return INVALID_ARGUMENT;
    if (config->clock_control != CONTROL_IGNORED)
        config->memory_lock =
            (ClockLock){snap_memory_clock(config, min), snap_memory_clock(config, max)};
    return SUCCESS;
}

/* Unlike a lock, these must be a pair from the lists. */
static Status change_application_clocks(Config *config, uint32_t memory_mhz, uint32_t mhz)
{
    if (snap_memory_clock(config, memory_mhz) != memory_mhz ||
        config_snap_clock(config, mhz) != mhz)
        return INVALID_ARGUMENT;
    if (config->clock_control == CONTROL_IGNORED)
        return SUCCESS;
    config->application_memory_mhz = memory_mhz;
    config->application_mhz = mhz;
    return SUCCESS;
}

static Status change_cap(Config *config, double cap_w)
{
    if (cap_w < config->cap_min_w || cap_w > config->cap_max_w)
        return INVALID_ARGUMENT;
    if (config->cap_control != CONTROL_IGNORED)
        config->cap_w = cap_w;
    return SUCCESS;
}

static Status change(Config *config, Setter setter, uint32_t value, uint32_t max)
{
    switch (setter) {
    case SETTER_LOCK:
        return change_lock(config, value, max);
    case SETTER_UNLOCK:
        config->lock = (ClockLock){0};
        return SUCCESS;
    case SETTER_MEMORY_LOCK:
        return change_memory_lock(config, value, max);
    case SETTER_MEMORY_UNLOCK:
        config->memory_lock = (ClockLock){0};
        return SUCCESS;
    case SETTER_APPLICATION_CLOCKS:
        return change_application_clocks(config, value, max);
    case SETTER_APPLICATION_RESET:
        config->application_memory_mhz = config->application_mhz = NAN;
        return SUCCESS;
    case SETTER_CAP:
        return change_cap(config, value / 1000.0);
    case SETTER_PERSISTENCE:
        if (value > 1)
            return INVALID_ARGUMENT;
        config->persistence = (int)value;
        return SUCCESS;
    default:
        if (value != COMPUTE_DEFAULT && value != COMPUTE_PROHIBITED && value != COMPUTE_EXCLUSIVE)
            return INVALID_ARGUMENT;
        config->compute_mode = (int)value;
        return SUCCESS;
    }
}

static bool is_of_application_clocks(Setter setter)
{
    return setter == SETTER_APPLICATION_CLOCKS || setter == SETTER_APPLICATION_RESET;
}

static bool is_supported(const Config *config, Setter setter)
{
    switch (setter) {
    case SETTER_CAP:
        return config->cap_control != CONTROL_UNSUPPORTED;
    case SETTER_PERSISTENCE:
        return true;
    case SETTER_COMPUTE_MODE:
        return config->mig != MIG_ON;
    case SETTER_MEMORY_LOCK:
    case SETTER_MEMORY_UNLOCK:
        return config->clock_control != CONTROL_UNSUPPORTED && !config->no_memory_lock;
    case SETTER_APPLICATION_CLOCKS:
    case SETTER_APPLICATION_RESET:
        return config->application_control == APPLICATION_OK;
    default:
        return config->clock_control != CONTROL_UNSUPPORTED;
    }
}

/* A trap catches one call, so that whoever cleans up afterwards gets through. */
static int take_trap(SimGpu *gpu)
{
    Config *config = &gpu->config;
    int trap = config->trap;
    if (trap == TRAP_NONE)
        return TRAP_NONE;
    if (config->trap_skip >= 1) {
        config->trap_skip--;
        return TRAP_NONE;
    }
    config->trap = TRAP_NONE;
    gpu->trapped_pid = getpid();
    return trap;
}

static void spring(SimGpu *gpu, bool kills, bool blocks)
{
    if (kills)
        raise(SIGKILL);
    for (uint32_t round = gpu->config.trap_round; blocks && gpu->config.trap_round == round;)
        call_pause(gpu);
}

static Status set(const Handle *handle, Setter setter, uint32_t value, uint32_t max)
{
    __attribute__((cleanup(call_end))) Call call = call_begin(handle, CALL_SETTER);
    SimGpu *gpu = call.gpu;
    if (!gpu)
        return call.status;
    gpu->setter_calls[setter]++;
    if (call.status != SUCCESS)
        return call.status;
    if (is_of_application_clocks(setter) &&
        gpu->config.application_control == APPLICATION_DEPRECATED)
        return DEPRECATED;
    if (!is_supported(&gpu->config, setter))
        return NOT_SUPPORTED;
    if (!call_is_privileged(gpu))
        return NO_PERMISSION;
    int trap = take_trap(gpu);
    spring(gpu, trap == TRAP_KILL_BEFORE, trap == TRAP_BLOCK_BEFORE);
    Status status = trap == TRAP_FAIL ? UNKNOWN_ERROR : change(&gpu->config, setter, value, max);
    sim_gpu_update(gpu);
    spring(gpu, trap == TRAP_KILL_AFTER, trap == TRAP_BLOCK_AFTER);
    return status;
}

EXPORT Status nvmlDeviceSetGpuLockedClocks(const Handle *handle, uint32_t min_mhz, uint32_t max_mhz)
{
    return set(handle, SETTER_LOCK, min_mhz, max_mhz);
}

EXPORT Status nvmlDeviceResetGpuLockedClocks(const Handle *handle)
{
    return set(handle, SETTER_UNLOCK, 0, 0);
}

#if DRIVER >= 465
EXPORT Status nvmlDeviceSetMemoryLockedClocks(const Handle *handle, uint32_t min_mhz,
                                              uint32_t max_mhz)
{
    return set(handle, SETTER_MEMORY_LOCK, min_mhz, max_mhz);
}

EXPORT Status nvmlDeviceResetMemoryLockedClocks(const Handle *handle)
{
    return set(handle, SETTER_MEMORY_UNLOCK, 0, 0);
}
#endif

EXPORT Status nvmlDeviceSetApplicationsClocks(const Handle *handle, uint32_t memory_mhz,
                                              uint32_t mhz)
{
    return set(handle, SETTER_APPLICATION_CLOCKS, memory_mhz, mhz);
}

EXPORT Status nvmlDeviceResetApplicationsClocks(const Handle *handle)
{
    return set(handle, SETTER_APPLICATION_RESET, 0, 0);
}

EXPORT Status nvmlDeviceSetPowerManagementLimit(const Handle *handle, uint32_t mw)
{
    return set(handle, SETTER_CAP, mw, 0);
}

#if DRIVER >= 535
EXPORT Status nvmlDeviceSetPowerManagementLimit_v2(const Handle *handle, const PowerLimit *limit)
{
    if (!limit)
        return INVALID_ARGUMENT;
    if (limit->version != STRUCT_VERSION(PowerLimit, 2))
        return WRONG_STRUCT_VERSION;
    /* The scope is one byte, followed by padding. */
    return (uint8_t)limit->scope == 0 ? set(handle, SETTER_CAP, limit->limit_mw, 0) : NOT_SUPPORTED;
}
#endif

EXPORT Status nvmlDeviceSetPersistenceMode(const Handle *handle, uint32_t mode)
{
    return set(handle, SETTER_PERSISTENCE, mode, 0);
}

EXPORT Status nvmlDeviceSetComputeMode(const Handle *handle, uint32_t mode)
{
    return set(handle, SETTER_COMPUTE_MODE, mode, 0);
}

EXPORT Status nvmlDeviceGetPersistenceMode(const Handle *handle, uint32_t *mode)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u32(mode, gpu->config.persistence);
}

EXPORT Status nvmlDeviceGetComputeMode(const Handle *handle, uint32_t *mode)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u32(mode, gpu->config.compute_mode);
}

static Status give_cap(const SimGpu *gpu, uint32_t *mw, double cap_w)
{
    return give_u32(mw, is_supported(&gpu->config, SETTER_CAP) ? cap_w * 1000 : NAN);
}

EXPORT Status nvmlDeviceGetPowerManagementLimit(const Handle *handle, uint32_t *mw)
{
    ENTER(gpu, handle, CALL_READING);
    return give_cap(gpu, mw, gpu->config.cap_w);
}
ALIAS(nvmlDeviceGetEnforcedPowerLimit, nvmlDeviceGetPowerManagementLimit);

EXPORT Status nvmlDeviceGetPowerManagementDefaultLimit(const Handle *handle, uint32_t *mw)
{
    ENTER(gpu, handle, CALL_READING);
    return give_cap(gpu, mw, gpu->config.cap_default_w);
}

EXPORT Status nvmlDeviceGetPowerManagementLimitConstraints(const Handle *handle, uint32_t *min_mw,
                                                           uint32_t *max_mw)
{
    ENTER(gpu, handle, CALL_READING);
    return give_cap(gpu, min_mw, gpu->config.cap_min_w)
               ?: give_cap(gpu, max_mw, gpu->config.cap_max_w);
}

static Status await_clock_list(SimGpu *gpu)
{
    while (gpu->config.clock_list == CLOCK_LIST_HUNG)
        call_pause(gpu);
    return gpu->config.clock_list == CLOCK_LIST_NONE ? NOT_SUPPORTED : SUCCESS;
}

EXPORT Status nvmlDeviceGetSupportedMemoryClocks(const Handle *handle, uint32_t *count,
                                                 uint32_t *mhz)
{
    ENTER(gpu, handle, CALL_READING);
    Status status = await_clock_list(gpu) ?: give_count(count, mhz, MEMORY_CLOCK_COUNT);
    for (uint32_t rank = 0; status == SUCCESS && rank < *count; rank++)
        mhz[rank] = memory_clock_mhz(&gpu->config, rank);
    return status;
}

EXPORT Status nvmlDeviceGetSupportedGraphicsClocks(const Handle *handle, uint32_t memory_mhz,
                                                   uint32_t *count, uint32_t *mhz)
{
    ENTER(gpu, handle, CALL_READING);
    Status status = await_clock_list(gpu);
    if (status != SUCCESS)
        return status;
    if (snap_memory_clock(&gpu->config, memory_mhz) != memory_mhz)
        return NOT_FOUND;
    status = give_count(count, mhz, config_clock_count(&gpu->config));
    for (uint32_t rank = 0; status == SUCCESS && rank < *count; rank++)
        mhz[rank] = config_clock_mhz(&gpu->config, rank);
    return status;
}
