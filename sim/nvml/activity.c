/* The video engines, PCIe, and the performance counters of GPM. */
#include "nvml/call.h"

#include <stdlib.h>

static const double PCIE_WATCH_S = 0.02;

static Status give_video(const Handle *handle, Flow flow, uint32_t *pct, uint32_t *period_us)
{
    ENTER(gpu, handle, CALL_READING);
    if (gpu->config.no_video || gpu->config.mig == MIG_ON)
        return NOT_SUPPORTED;
    return give_u32(pct, sim_gpu_flows(gpu).rate[flow]) ?: give_u32(period_us, 200000);
}

EXPORT Status nvmlDeviceGetEncoderUtilization(const Handle *handle, uint32_t *pct,
                                              uint32_t *period_us)
{
    return give_video(handle, FLOW_ENCODER, pct, period_us);
}

EXPORT Status nvmlDeviceGetDecoderUtilization(const Handle *handle, uint32_t *pct,
                                              uint32_t *period_us)
{
    return give_video(handle, FLOW_DECODER, pct, period_us);
}

EXPORT Status nvmlDeviceGetPcieThroughput(const Handle *handle, uint32_t direction,
                                          uint32_t *kib_per_s)
{
    ENTER(gpu, handle, CALL_READING);
    if (direction > 1)
        return INVALID_ARGUMENT;
    while (gpu->config.pcie == PCIE_HUNG)
        call_pause(gpu);
    if (gpu->config.pcie == PCIE_UNSUPPORTED)
        return NOT_SUPPORTED;
    gpu->driver_s += PCIE_WATCH_S;
    call_sleep(gpu, PCIE_WATCH_S);
    return give_u32(kib_per_s, sim_gpu_flows(gpu).rate[FLOW_PCIE_TX + direction] * 1024);
}

#if DRIVER >= 520
enum { GPM_VERSION = 1 };
static const double GPM_REFRESH_S = 0.1;

EXPORT Status nvmlGpmQueryDeviceSupport(const Handle *handle, GpmSupport *support)
{
    ENTER(gpu, handle, CALL_READING);
    if (support && support->version != GPM_VERSION)
        return WRONG_STRUCT_VERSION;
    return support ? give_u32(&support->supported, !gpu->config.no_gpm) : INVALID_ARGUMENT;
}

EXPORT Status nvmlGpmSampleAlloc(Flows **sample)
{
    if (!sample)
        return INVALID_ARGUMENT;
    *sample = calloc(1, sizeof **sample);
    return *sample ? SUCCESS : UNKNOWN_ERROR;
}

EXPORT Status nvmlGpmSampleFree(Flows *sample)
{
    free(sample);
    return SUCCESS;
}

EXPORT Status nvmlGpmSampleGet(const Handle *handle, Flows *sample)
{
    ENTER(gpu, handle, CALL_READING);
    if (!sample)
        return INVALID_ARGUMENT;
    if (gpu->config.no_gpm)
        return NOT_SUPPORTED;
    *sample = sim_gpu_flows(gpu);
    return SUCCESS;
}

/* FLOW_COUNT for a metric that is not simulated. */
static Flow flow_of_metric(uint32_t id)
{
    static const struct {
        uint32_t id;
        Flow flow;
    } METRICS[] = {
        {1, FLOW_ENGINE},   {2, FLOW_SM},       {4, FLOW_INTEGER},    {5, FLOW_TENSOR},
        {10, FLOW_DRAM},    {11, FLOW_FP64},    {12, FLOW_FP32},      {13, FLOW_FP16},
        {20, FLOW_PCIE_TX}, {21, FLOW_PCIE_RX}, {60, FLOW_NVLINK_RX}, {61, FLOW_NVLINK_TX},
    };
    for (size_t i = 0; i < sizeof METRICS / sizeof *METRICS; i++)
        if (METRICS[i].id == id)
            return METRICS[i].flow;
    return FLOW_COUNT;
}

/* Samples that are closer than the counters' refresh show no activity, and no error. */
EXPORT Status nvmlGpmMetricsGet(GpmQuery *query)
{
    if (!query || !query->earlier || !query->later)
        return INVALID_ARGUMENT;
    if (query->version != GPM_VERSION)
        return WRONG_STRUCT_VERSION;
    const Flows *earlier = query->earlier, *later = query->later;
    double span_s = later->since_s - earlier->since_s;
    for (GpmMetric *metric = query->metrics; metric < query->metrics + query->count; metric++) {
        Flow flow = flow_of_metric(metric->id);
        metric->status = flow == FLOW_COUNT ? NOT_SUPPORTED : SUCCESS;
        metric->value = 0;
        if (flow != FLOW_COUNT && span_s >= GPM_REFRESH_S)
            metric->value = (later->total[flow] - earlier->total[flow]) / span_s;
    }
    return SUCCESS;
}
#endif
