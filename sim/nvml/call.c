#include "nvml/call.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const double POLL_S = 0.01, SHORTEST_SLEEP_S = 1e-4;

/* What every call takes: that of a clock, the quickest that has been measured. */
static const double LEAST_CALL_S = 1.7e-6;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static _Atomic unsigned users;
static Machine *machine; /* never unmapped: a hung call may outlive the last user */
static Visible visible;
static Handle handles[MAX_GPUS][WHOLE_GPU + 1];
static _Atomic uint32_t attached; /* a mask of GPUs */

static void load_machine(void)
{
    const char *path = getenv(STATE_VARIABLE);
    if (path && *path)
        machine = machine_open(path);
    else if ((machine = machine_create(-1, 1)))
        sim_gpu_update(&machine->gpus[0]);
    if (!machine) {
        fprintf(stderr, "simulated GPU: %s: %m; make it with 'gpugauge-sim init'\n", path ?: "");
        return;
    }
    visible = machine_visible(machine);
    for (unsigned index = 0; index < visible.count; index++)
        for (unsigned slot = 0; slot <= WHOLE_GPU; slot++)
            handles[index][slot] = (Handle){visible.gpus[index], index, slot};
}

/* Without persistence mode, the driver sets a GPU up again for its first user. */
static void attach_once(SimGpu *gpu)
{
    uint32_t bit = 1U << gpu->index;
    const Config *config = &gpu->config;
    bool is_up = attached & bit || config->persistence || gpu->job_mask || config->fake_count;
    if (!is_up && config->attach_ms > 0)
        call_sleep(gpu, config->attach_ms / 1000);
    attached |= bit;
}

static void start_up(bool attaches)
{
    if (machine->init_ms > 0)
        sim_sleep(machine->init_ms / 1000);
    attached = 0;
    for (unsigned i = 0; attaches && i < visible.count; i++) {
        sim_gpu_lock(visible.gpus[i]);
        attach_once(visible.gpus[i]);
        sim_gpu_unlock(visible.gpus[i]);
    }
}

Status call_open(bool attaches)
{
    static const Status RESULTS[] = {
        [INIT_OK] = SUCCESS,
        [INIT_NOT_LOADED] = DRIVER_NOT_LOADED,
        [INIT_MISMATCH] = DRIVER_MISMATCH,
        [INIT_NO_PERMISSION] = NO_PERMISSION,
    };
    pthread_mutex_lock(&opening);
    if (!machine)
        load_machine();
    const Machine *loaded = machine;
    pthread_mutex_unlock(&opening);
    if (!loaded)
        return DRIVER_NOT_LOADED;
    int init;
    while ((init = loaded->init) == INIT_HANG)
        sim_sleep(POLL_S);
    if (init == INIT_OK && users == 0)
        start_up(attaches);
    users += init == INIT_OK;
    return RESULTS[init];
}

Status call_close(void)
{
    pthread_mutex_lock(&opening);
    bool open = users > 0;
    users -= open;
    pthread_mutex_unlock(&opening);
    return open ? SUCCESS : UNINITIALIZED;
}

const Visible *call_visible(void)
{
    return users > 0 ? &visible : NULL;
}

Handle *call_handle(unsigned index, unsigned slot)
{
    return &handles[index][slot];
}

static bool is_handle(const Handle *handle)
{
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)handles;
    return offset < sizeof handles && offset % sizeof *handle == 0 && handle->gpu;
}

void call_sleep(SimGpu *gpu, double seconds)
{
    sim_gpu_unlock(gpu);
    sim_sleep(seconds);
    sim_gpu_lock(gpu);
}

void call_take(SimGpu *gpu, double seconds)
{
    gpu->driver_s += seconds;
    if (gpu->config.call_times && seconds >= SHORTEST_SLEEP_S)
        call_sleep(gpu, seconds);
}

void call_pause(SimGpu *gpu)
{
    call_sleep(gpu, POLL_S);
}

static Status fault_of(const Handle *handle, CallKind kind)
{
    const Config *config = &handle->gpu->config;
    if (config->state == STATE_LOST)
        return GPU_IS_LOST;
    if (config->state == STATE_UNKNOWN_ERROR)
        return UNKNOWN_ERROR;
    if (config->state == STATE_NO_PERMISSION)
        return NO_PERMISSION;
    if (!machine_has_slot(handle->gpu, handle->slot))
        return INVALID_ARGUMENT;
    if (kind > CALL_IDENTITY && config->no_sensors)
        return NOT_SUPPORTED;
    return kind > CALL_USAGE && handle->slot != WHOLE_GPU ? NOT_SUPPORTED : SUCCESS;
}

Call call_begin(const Handle *handle, CallKind kind)
{
    if (users == 0)
        return (Call){UNINITIALIZED, NULL};
    if (!is_handle(handle))
        return (Call){INVALID_ARGUMENT, NULL};
    SimGpu *gpu = handle->gpu;
    const Config *config = &gpu->config;
    sim_gpu_lock(gpu);
    gpu->attaches += kind == CALL_ATTACH;
    gpu->queries += kind != CALL_ATTACH && kind != CALL_SETTER;
    call_take(gpu, LEAST_CALL_S);
    if (kind == CALL_ATTACH)
        attach_once(gpu);
    if (config->delay_ms > 0)
        call_sleep(gpu, config->delay_ms / 1000);
    while (config->state == STATE_HUNG && (config->hang == HANG_ATTACH || kind > CALL_IDENTITY))
        call_pause(gpu);
    return (Call){fault_of(handle, kind), gpu};
}

void call_end(Call *call)
{
    if (call->gpu)
        sim_gpu_unlock(call->gpu);
}

bool call_is_privileged(const SimGpu *gpu)
{
    int permission = gpu->config.permission;
    return permission == PERMIT_ANYONE || (permission == PERMIT_ROOT && geteuid() == 0);
}

int64_t call_unix_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

Status give_u64(uint64_t *answer, double value)
{
    if (!answer)
        return INVALID_ARGUMENT;
    if (isnan(value))
        return NOT_SUPPORTED;
    *answer = (uint64_t)llround(value);
    return SUCCESS;
}

Status give_u32(uint32_t *answer, double value)
{
    uint64_t wide;
    Status status = answer ? give_u64(&wide, value) : INVALID_ARGUMENT;
    if (status == SUCCESS)
        *answer = (uint32_t)wide;
    return status;
}

Status give_text(char *answer, uint32_t size, const char *text)
{
    if (!answer)
        return INVALID_ARGUMENT;
    size_t needed = strlen(text) + 1;
    if (needed > size)
        return INSUFFICIENT_SIZE;
    memcpy(answer, text, needed);
    return SUCCESS;
}

Status give_pci(PciInfo *answer, const SimGpu *gpu)
{
    if (!answer)
        return INVALID_ARGUMENT;
    /* From 0A on, so that hexadecimal letters show whether a caller minds their case. */
    uint8_t bus = 0x0A + gpu->index;
    *answer = (PciInfo){.bus = bus, .device_id = (uint32_t)gpu->config.pci_id << 16 | 0x10DE};
    snprintf(answer->short_bus_id, sizeof answer->short_bus_id, "0000:%02X:00.0", bus);
    snprintf(answer->bus_id, sizeof answer->bus_id, "00000000:%02X:00.0", bus);
    return SUCCESS;
}

Status give_count(uint32_t *count, const void *items, uint32_t needed)
{
    if (!count || (*count > 0 && !items))
        return INVALID_ARGUMENT;
    bool fits = needed <= *count;
    *count = needed;
    return fits ? SUCCESS : INSUFFICIENT_SIZE;
}
