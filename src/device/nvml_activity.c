#include "device/nvml_activity.h"

#include "base/clock.h"
#include "device/rate.h"

/* GPM's counters are renewed every 100 ms, and closer samples show nothing. */
static const double LEAST_SPAN_S = 0.15;

#define GPM_METRICS METRIC_RANGE(METRIC_SM_ACTIVE, METRIC_INTEGER_ACTIVE)

static const struct {
    Metric metric;
    uint32_t id;
} GPM[] = {
    {METRIC_SM_ACTIVE, NVML_GPM_SM},
    {METRIC_TENSOR_ACTIVE, NVML_GPM_TENSOR},
    {METRIC_GRAPHICS_ACTIVE, NVML_GPM_GRAPHICS},
    {METRIC_DRAM_ACTIVE, NVML_GPM_DRAM},
    {METRIC_FP64_ACTIVE, NVML_GPM_FP64},
    {METRIC_FP32_ACTIVE, NVML_GPM_FP32},
    {METRIC_FP16_ACTIVE, NVML_GPM_FP16},
    {METRIC_INTEGER_ACTIVE, NVML_GPM_INTEGER},
};

enum { GPM_COUNT = G_N_ELEMENTS(GPM) };

struct NvmlActivity {
    Rate nvlink_tx, nvlink_rx;
    bool gpm_absent;
    NvmlGpmSample earlier, later;
    double sampled_s; /* when `earlier` was taken; unknown if it holds nothing */
    double gpm_pct[GPM_COUNT];
};

static double read_video(NvmlGpu *gpu, NvmlStatus (*call)(NvmlDevice, uint32_t *, uint32_t *))
{
    uint32_t pct, period_us;
    return nvml_call_gave(gpu, call(gpu->handle, &pct, &period_us)) ? (double)pct : NAN;
}

static double read_nvlink(NvmlGpu *gpu, uint32_t field, Rate *rate)
{
    double kib = nvml_call_field(gpu, field, NVML_ALL_LINKS);
    return rate_update(rate, kib / 1024, clock_now_s(), LEAST_SPAN_S);
}

static bool has_gpm(NvmlGpu *gpu)
{
    NvmlActivity *activity = gpu->activity;
    if (activity->later || activity->gpm_absent)
        return !activity->gpm_absent;
    NvmlGpmSupport support = {.version = NVML_GPM_VERSION};
    if (!nvml_call_gave(gpu, gpu->api->gpm_support(gpu->handle, &support)))
        return false;
    activity->gpm_absent = !support.supported ||
                           gpu->api->gpm_new(&activity->earlier) != NVML_SUCCESS ||
                           gpu->api->gpm_new(&activity->later) != NVML_SUCCESS;
    return !activity->gpm_absent;
}

static void compare_samples(const NvmlApi *api, NvmlActivity *activity)
{
    NvmlGpmQuery query = {.version = NVML_GPM_VERSION,
                          .count = GPM_COUNT,
                          .earlier = activity->earlier,
                          .later = activity->later};
    for (size_t i = 0; i < GPM_COUNT; i++)
        query.metrics[i].id = GPM[i].id;
    if (api->gpm_metrics(&query) != NVML_SUCCESS)
        return;
    for (size_t i = 0; i < GPM_COUNT; i++)
        if (query.metrics[i].status == NVML_SUCCESS && query.metrics[i].value >= 0)
            activity->gpm_pct[i] = fmin(query.metrics[i].value, 100);
}

/* One pair of samples gives every one of GPM's metrics. */
static void update_gpm(NvmlGpu *gpu)
{
    NvmlActivity *activity = gpu->activity;
    if (clock_now_s() - activity->sampled_s < LEAST_SPAN_S)
        return;
    for (size_t i = 0; i < GPM_COUNT; i++)
        activity->gpm_pct[i] = NAN;
    bool sampled = nvml_call_gave(gpu, gpu->api->gpm_sample(gpu->handle, activity->later));
    if (sampled && known(activity->sampled_s))
        compare_samples(gpu->api, activity);
    activity->sampled_s = sampled ? clock_now_s() : NAN;
    NvmlGpmSample spare = activity->earlier;
    activity->earlier = activity->later;
    activity->later = spare;
}

void nvml_activity_read(NvmlGpu *gpu, MetricSet wanted, double *value)
{
    if (!gpu->activity) {
        gpu->activity = g_new(NvmlActivity, 1);
        *gpu->activity = (NvmlActivity){RATE_UNKNOWN, RATE_UNKNOWN, .sampled_s = NAN};
    }
    NvmlActivity *activity = gpu->activity;
    if (metric_in(wanted, METRIC_MEM_TEMP)) {
        double celsius = nvml_call_field(gpu, NVML_FIELD_MEMORY_TEMPERATURE, 0);
        value[METRIC_MEM_TEMP] = celsius > 0 ? celsius : NAN; /* 0 stands for no sensor */
    }
    if (metric_in(wanted, METRIC_ENCODER_UTIL))
        value[METRIC_ENCODER_UTIL] = read_video(gpu, gpu->api->encoder);
    if (metric_in(wanted, METRIC_DECODER_UTIL))
        value[METRIC_DECODER_UTIL] = read_video(gpu, gpu->api->decoder);
    if (metric_in(wanted, METRIC_NVLINK_TX))
        value[METRIC_NVLINK_TX] = read_nvlink(gpu, NVML_FIELD_NVLINK_TX_KIB, &activity->nvlink_tx);
    if (metric_in(wanted, METRIC_NVLINK_RX))
        value[METRIC_NVLINK_RX] = read_nvlink(gpu, NVML_FIELD_NVLINK_RX_KIB, &activity->nvlink_rx);
    if (wanted & GPM_METRICS && has_gpm(gpu)) {
        update_gpm(gpu);
        for (size_t i = 0; i < GPM_COUNT; i++)
            if (metric_in(wanted, GPM[i].metric))
                value[GPM[i].metric] = activity->gpm_pct[i];
    }
}

static double read_pcie(const NvmlGpu *gpu, uint32_t direction)
{
    uint32_t kib_per_s;
    NvmlStatus status = gpu->api->pcie(gpu->handle, direction, &kib_per_s);
    return status == NVML_SUCCESS ? kib_per_s / 1024.0 : NAN;
}

void nvml_activity_read_slow(const NvmlGpu *gpu, MetricSet wanted, double *value)
{
    if (metric_in(wanted, METRIC_PCIE_TX))
        value[METRIC_PCIE_TX] = read_pcie(gpu, NVML_PCIE_TX);
    if (metric_in(wanted, METRIC_PCIE_RX))
        value[METRIC_PCIE_RX] = read_pcie(gpu, NVML_PCIE_RX);
}

void nvml_activity_free(NvmlGpu *gpu)
{
    if (gpu->activity && gpu->activity->earlier)
        gpu->api->gpm_free(gpu->activity->earlier);
    if (gpu->activity && gpu->activity->later)
        gpu->api->gpm_free(gpu->activity->later);
    g_free(gpu->activity);
}
