/* Event sets, which deliver the Xid errors that happen after a GPU was registered. */
#include "nvml/call.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EVENT_XID = 0x8, SUPPORTED_EVENTS = 0x1F, OLD_EVENT_SIZE = 24 };
static const double POLL_S = 0.02;

typedef struct {
    const Handle *_Atomic handles[MAX_GPUS];
    uint32_t delivered[MAX_GPUS];
} EventSet;

EXPORT Status nvmlEventSetCreate(EventSet **set)
{
    if (!call_visible())
        return UNINITIALIZED;
    if (!set)
        return INVALID_ARGUMENT;
    *set = calloc(1, sizeof **set);
    return *set ? SUCCESS : UNKNOWN_ERROR;
}

EXPORT Status nvmlEventSetFree(EventSet *set)
{
    free(set);
    return SUCCESS;
}

EXPORT Status nvmlDeviceGetSupportedEventTypes(const Handle *handle, uint64_t *types)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u64(types, gpu->config.no_events ? 0 : SUPPORTED_EVENTS);
}

EXPORT Status nvmlDeviceRegisterEvents(const Handle *handle, uint64_t types, EventSet *set)
{
    ENTER(gpu, handle, CALL_READING);
    if (!set)
        return INVALID_ARGUMENT;
    if (gpu->config.no_events || types & ~(uint64_t)SUPPORTED_EVENTS)
        return NOT_SUPPORTED;
    if (types & EVENT_XID && !set->handles[gpu->index]) {
        set->delivered[gpu->index] = gpu->config.xid_count;
        set->handles[gpu->index] = handle;
    }
    return SUCCESS;
}

/* A lost GPU still delivers its events, since the loss is one of them. */
static bool take_event(const Handle *handle, uint32_t *delivered, Event *event)
{
    const Config *config = &handle->gpu->config;
    sim_gpu_lock(handle->gpu);
    if (config->xid_count - *delivered > KEPT_XIDS)
        *delivered = config->xid_count - KEPT_XIDS;
    bool is_waiting = *delivered != config->xid_count;
    if (is_waiting)
        *event = (Event){handle, EVENT_XID, config->xids[(*delivered)++ % KEPT_XIDS], UINT32_MAX,
                         UINT32_MAX};
    sim_gpu_unlock(handle->gpu);
    return is_waiting;
}

static Status await_event(EventSet *set, void *answer, size_t size, uint32_t timeout_ms)
{
    if (!call_visible())
        return UNINITIALIZED;
    if (!set || !answer)
        return INVALID_ARGUMENT;
    for (double until_s = sim_now_s() + timeout_ms / 1000.0;;) {
        for (unsigned i = 0; i < MAX_GPUS; i++) {
            Event event;
            if (set->handles[i] && take_event(set->handles[i], &set->delivered[i], &event)) {
                memcpy(answer, &event, size);
                return SUCCESS;
            }
        }
        double left_s = until_s - sim_now_s();
        if (left_s <= 0)
            return TIMEOUT;
        sim_sleep(fmin(left_s, POLL_S));
    }
}

EXPORT Status nvmlEventSetWait(EventSet *set, void *event, uint32_t timeout_ms)
{
    return await_event(set, event, OLD_EVENT_SIZE, timeout_ms);
}

#if DRIVER >= 450
EXPORT Status nvmlEventSetWait_v2(EventSet *set, Event *event, uint32_t timeout_ms)
{
    return await_event(set, event, sizeof *event, timeout_ms);
}
#endif
