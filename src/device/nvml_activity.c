#include "device/nvml_activity.h"

#include "base/clock.h"
#include "device/rate.h"

/* GPM's counters are renewed every 100 ms, and closer samples show nothing. */
static const double LEAST_SPAN_S = 0.15;

struct NvmlActivity {
    Rate nvlink_tx, nvlink_rx;
    bool gpm_absent;
    NvmlGpmSample earlier, later;
    double sampled_s; /* when `earlier` was taken; unknown if it holds nothing */
    double sm_pct, tensor_pct;
};

static double read_video(NvmlGpu *gpu, NvmlStatus (*call)(NvmlDevice, uint32_t *, uint32_t *))
{
    uint32_t pct, period_us;
    return nvml_call_gave(gpu, call(gpu->handle, &pct, &period_us)) ? (double)pct : NAN;
}

static double read_ecc(NvmlGpu *gpu, uint32_t kind)
{
    uint64_t count;
    NvmlStatus status = gpu->api->ecc_errors(gpu->handle, kind, NVML_ECC_VOLATILE, &count);
    return nvml_call_gave(gpu, status) ? (double)count : NAN;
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
    NvmlGpmQuery query = {NVML_GPM_VERSION, 2, activity->earlier, activity->later,
                          .metrics = {{.id = NVML_GPM_SM}, {.id = NVML_GPM_TENSOR}}};
    if (api->gpm_metrics(&query) != NVML_SUCCESS)
        return;
    double *const results[] = {&activity->sm_pct, &activity->tensor_pct};
    for (size_t i = 0; i < G_N_ELEMENTS(results); i++)
        if (query.metrics[i].status == NVML_SUCCESS && query.metrics[i].value >= 0)
            *results[i] = fmin(query.metrics[i].value, 100);
}

static void update_gpm(NvmlGpu *gpu)
{
    NvmlActivity *activity = gpu->activity;
    if (!has_gpm(gpu) || clock_now_s() - activity->sampled_s < LEAST_SPAN_S)
        return;
    activity->sm_pct = activity->tensor_pct = NAN;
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
        *gpu->activity = (NvmlActivity){RATE_UNKNOWN, RATE_UNKNOWN, .sampled_s = NAN, .sm_pct = NAN,
                                        .tensor_pct = NAN};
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
    if (metric_in(wanted, METRIC_ECC_CORRECTED))
        value[METRIC_ECC_CORRECTED] = read_ecc(gpu, NVML_ECC_CORRECTED);
    if (metric_in(wanted, METRIC_ECC_UNCORRECTED))
        value[METRIC_ECC_UNCORRECTED] = read_ecc(gpu, NVML_ECC_UNCORRECTED);
    if (metric_in(wanted, METRIC_NVLINK_TX))
        value[METRIC_NVLINK_TX] = read_nvlink(gpu, NVML_FIELD_NVLINK_TX_KIB, &activity->nvlink_tx);
    if (metric_in(wanted, METRIC_NVLINK_RX))
        value[METRIC_NVLINK_RX] = read_nvlink(gpu, NVML_FIELD_NVLINK_RX_KIB, &activity->nvlink_rx);
    if (metric_in(wanted, METRIC_SM_ACTIVE) || metric_in(wanted, METRIC_TENSOR_ACTIVE)) {
        update_gpm(gpu);
        value[METRIC_SM_ACTIVE] = activity->sm_pct;
        value[METRIC_TENSOR_ACTIVE] = activity->tensor_pct;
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
