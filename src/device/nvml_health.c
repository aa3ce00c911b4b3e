#include "device/nvml_health.h"

#include "device/xid.h"

/* One faulty kernel can raise hundreds of Xids. Those beyond this wait for the next reading. */
enum { MOST_EVENTS = 256 };

static void read_reserve(NvmlGpu *gpu, double *value)
{
    NvmlMemoryV2 memory = {.version = NVML_STRUCT_VERSION(NvmlMemoryV2, 2)};
    if (nvml_call_gave(gpu, gpu->api->memory_v2(gpu->handle, &memory)) && memory.total > 0)
        value[METRIC_MEM_RESERVED] = reading_mib((double)memory.reserved);
}

static void read_licence(NvmlGpu *gpu, double *value)
{
    NvmlLicences licences = {0};
    if (!nvml_call_gave(gpu, gpu->api->licences(gpu->handle, &licences)))
        return;
    bool licensed = false;
    for (size_t i = 0; i < MIN(licences.count, G_N_ELEMENTS(licences.features)); i++)
        licensed |= licences.supported && licences.features[i].licensed;
    value[METRIC_VGPU_LICENSED] = licensed;
}

static void read_remapped_rows(NvmlGpu *gpu, double *value)
{
    uint32_t corrected, uncorrected, pending, failed;
    NvmlStatus status =
        gpu->api->remapped_rows(gpu->handle, &corrected, &uncorrected, &pending, &failed);
    if (!nvml_call_gave(gpu, status))
        return;
    value[METRIC_ROWS_CORRECTED] = corrected;
    value[METRIC_ROWS_UNCORRECTED] = uncorrected;
    value[METRIC_REMAP_PENDING] = pending != 0;
    value[METRIC_REMAP_FAILED] = failed != 0;
}

/* Given no room for the addresses, the call says how many there are. */
static double count_retired(NvmlGpu *gpu, uint32_t cause)
{
    uint32_t count = 0;
    uint64_t address;
    NvmlStatus status = gpu->api->retired_pages(gpu->handle, cause, &count, &address);
    return status == NVML_INSUFFICIENT_SIZE || nvml_call_gave(gpu, status) ? (double)count : NAN;
}

static void read_retired_pages(NvmlGpu *gpu, double *value)
{
    uint32_t pending;
    if (!nvml_call_gave(gpu, gpu->api->retirement_pending(gpu->handle, &pending)))
        return;
    value[METRIC_RETIREMENT_PENDING] = pending != 0;
    value[METRIC_RETIRED_PAGES] = count_retired(gpu, NVML_RETIRED_FOR_CORRECTED) +
                                  count_retired(gpu, NVML_RETIRED_FOR_UNCORRECTED);
}

static void read_recovery(NvmlGpu *gpu, double *value)
{
    double action = nvml_call_field(gpu, NVML_FIELD_RECOVERY_ACTION, 0);
    if (known(action))
        value[METRIC_NEEDS_RECOVERY] = action != 0;
}

static double count_ecc(NvmlGpu *gpu, uint32_t kind)
{
    uint64_t count;
    NvmlStatus status = gpu->api->ecc_errors(gpu->handle, kind, NVML_ECC_VOLATILE, &count);
    return nvml_call_gave(gpu, status) ? (double)count : NAN;
}

static void read_ecc(NvmlGpu *gpu, double *value)
{
    value[METRIC_ECC_CORRECTED] = count_ecc(gpu, NVML_ECC_CORRECTED);
    value[METRIC_ECC_UNCORRECTED] = count_ecc(gpu, NVML_ECC_UNCORRECTED);
}

static void read_replays(NvmlGpu *gpu, double *value)
{
    uint32_t count;
    if (nvml_call_gave(gpu, gpu->api->pcie_replays(gpu->handle, &count)))
        value[METRIC_PCIE_REPLAYS] = count;
}

/* These seldom change, so an answer stands for `every_s`, or until an Xid comes. */
static const struct {
    MetricSet metrics;
    void (*read)(NvmlGpu *gpu, double *value);
    double every_s;
} READERS[] = {
    {METRICS_ECC, read_ecc, 2.5},
    {METRIC_BIT(METRIC_PCIE_REPLAYS), read_replays, 0},
    {METRIC_RANGE(METRIC_ROWS_CORRECTED, METRIC_REMAP_FAILED), read_remapped_rows, 5},
    {METRIC_RANGE(METRIC_RETIRED_PAGES, METRIC_RETIREMENT_PENDING), read_retired_pages, 5},
    {METRIC_BIT(METRIC_NEEDS_RECOVERY), read_recovery, 5},
    {METRIC_BIT(METRIC_MEM_RESERVED), read_reserve, 30},
    {METRIC_BIT(METRIC_VGPU_LICENSED), read_licence, 30},
};

struct NvmlHealth {
    double value[METRIC_COUNT];
    double due_s[G_N_ELEMENTS(READERS)];
    NvmlEventSet events; /* NULL while it does not listen */
    bool has_no_events;
    XidTally xids;
};

static void renew_all(NvmlHealth *health)
{
    for (size_t i = 0; i < G_N_ELEMENTS(READERS); i++)
        health->due_s[i] = 0;
}

static bool is_listening(NvmlGpu *gpu)
{
    NvmlHealth *health = gpu->health;
    if (health->events || health->has_no_events)
        return health->events != NULL;
    NvmlEventSet events = NULL;
    NvmlStatus status = gpu->api->events_new(&events);
    if (status == NVML_SUCCESS) {
        status = gpu->api->events_register(gpu->handle, NVML_EVENT_XID, events);
        if (nvml_call_gave(gpu, status))
            health->events = events;
        else
            gpu->api->events_free(events);
    }
    health->has_no_events = status == NVML_NOT_SUPPORTED || status == NVML_FUNCTION_NOT_FOUND;
    return health->events != NULL;
}

/* The driver queues them, so none is missed between readings. */
static void take_events(NvmlGpu *gpu)
{
    NvmlHealth *health = gpu->health;
    for (int i = 0; i < MOST_EVENTS; i++) {
        NvmlEvent event = {0};
        NvmlStatus status = gpu->api->events_wait_v2(health->events, &event, 0);
        if (status == NVML_FUNCTION_NOT_FOUND)
            status = gpu->api->events_wait(health->events, &event, 0);
        reading_beat(gpu->reading);
        if (status != NVML_SUCCESS)
            return;
        if (event.type != NVML_EVENT_XID)
            continue;
        unsigned xid = (unsigned)event.data;
        xid_tally_add(&health->xids, xid, xid_severity(xid) == XID_CRITICAL);
        renew_all(health);
    }
}

static void read_when_due(NvmlGpu *gpu, size_t reader, MetricSet wanted, double *value)
{
    NvmlHealth *health = gpu->health;
    MetricSet metrics = READERS[reader].metrics;
    if (*gpu->reading->alive_s >= health->due_s[reader]) {
        for (Metric metric = 0; metric < METRIC_COUNT; metric++)
            if (metric_in(metrics, metric))
                health->value[metric] = NAN;
        READERS[reader].read(gpu, health->value);
        health->due_s[reader] = *gpu->reading->alive_s + READERS[reader].every_s;
    }
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (metric_in(metrics & wanted, metric))
            value[metric] = health->value[metric];
}

void nvml_health_read(NvmlGpu *gpu, MetricSet wanted, double *value)
{
    if (!gpu->health)
        gpu->health = g_new0(NvmlHealth, 1);
    if (wanted & METRICS_XID && is_listening(gpu)) {
        take_events(gpu);
        xid_tally_put(&gpu->health->xids, value);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(READERS); i++)
        if (wanted & READERS[i].metrics)
            read_when_due(gpu, i, wanted, value);
    /* A GPU that was lost may come back reset. */
    if (gpu->fatal != NVML_SUCCESS || gpu->mysteries > 0)
        renew_all(gpu->health);
}

void nvml_health_free(NvmlGpu *gpu)
{
    if (gpu->health && gpu->health->events)
        gpu->api->events_free(gpu->health->events);
    g_free(gpu->health);
}
