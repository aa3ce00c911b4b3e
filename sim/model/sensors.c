#include "model/sensors.h"

#include <math.h>

static const double SHORT_WINDOW_S = 0.025;
static const double MEAN_WINDOW_S = 1;
static const double BUSY_WINDOW_S = 0.2;

static double refresh_s(const SimGpu *gpu)
{
    return gpu->config.refresh_ms / 1000;
}

static double refresh_count(const SimGpu *gpu)
{
    return floor((gpu->now_s - gpu->origin_s) / refresh_s(gpu));
}

static Moment before_refresh(const SimGpu *gpu, double earlier_s)
{
    return history_at(&gpu->history,
                      gpu->origin_s + refresh_count(gpu) * refresh_s(gpu) - earlier_s);
}

static double energy_j(const SimGpu *gpu, Coverage coverage, double earlier_s)
{
    Moment moment = before_refresh(gpu, earlier_s);
    return moment.energy_j + (coverage == OF_MODULE ? moment.rest_j : 0);
}

static double window_w(const SimGpu *gpu, Coverage coverage, double window_s)
{
    return (energy_j(gpu, coverage, 0) - energy_j(gpu, coverage, window_s)) / window_s;
}

static double noisy_w(const SimGpu *gpu, Coverage coverage, double window_s)
{
    double power_w = window_w(gpu, coverage, window_s);
    if (gpu->config.noise_pct == 0)
        return power_w;
    double noise =
        physics_noise((uint64_t)gpu->config.seed, gpu->index, (uint64_t)refresh_count(gpu));
    return power_w * fmax(1 + noise * gpu->config.noise_pct / 100, 0);
}

static bool has_field(const Config *config, Coverage coverage)
{
    return coverage == OF_MODULE ? !isnan(config->module_w) : config->power_scope == SCOPE_BOTH;
}

double sensor_instant_w(const SimGpu *gpu, Coverage coverage)
{
    if (!has_field(&gpu->config, coverage))
        return NAN;
    if (gpu->config.power == POWER_SHORT_WINDOW || gpu->config.power == POWER_SHORT_ONLY)
        return noisy_w(gpu, coverage, SHORT_WINDOW_S);
    return gpu->config.power == POWER_INSTANT ? noisy_w(gpu, coverage, refresh_s(gpu)) : NAN;
}

double sensor_mean_w(const SimGpu *gpu, Coverage coverage)
{
    bool lacking = gpu->config.power == POWER_OLD || gpu->config.power == POWER_SHORT_ONLY ||
                   gpu->config.power == POWER_NONE || !has_field(&gpu->config, coverage);
    return lacking ? NAN : noisy_w(gpu, coverage, MEAN_WINDOW_S);
}

double sensor_usage_w(const SimGpu *gpu)
{
    if (gpu->config.power == POWER_NONE || gpu->config.power_scope == SCOPE_MODULE)
        return NAN;
    if (gpu->config.power == POWER_SHORT_ONLY)
        return noisy_w(gpu, OF_GPU, SHORT_WINDOW_S);
    return noisy_w(gpu, OF_GPU, gpu->config.power == POWER_OLD ? refresh_s(gpu) : MEAN_WINDOW_S);
}

static double counted_j(const SimGpu *gpu)
{
    return energy_j(gpu, gpu->config.counter_is_of_gpu ? OF_GPU : OF_MODULE, 0);
}

static double healthy_counter_j(const SimGpu *gpu)
{
    return fmax(counted_j(gpu) + gpu->counter_offset_j, 0);
}

double sensor_counter_j(const SimGpu *gpu)
{
    switch (gpu->config.counter) {
    case COUNTER_NONE:
        return NAN;
    case COUNTER_STUCK:
        return gpu->counter_stuck_j;
    case COUNTER_WRONG_UNIT:
        return healthy_counter_j(gpu) * 1000;
    default:
        return healthy_counter_j(gpu);
    }
}

void sensor_update_counter(SimGpu *gpu)
{
    if (!isnan(gpu->config.counter_j)) {
        gpu->counter_offset_j = gpu->config.counter_j - counted_j(gpu);
        gpu->counter_stuck_j = gpu->config.counter_j = NAN;
    }
    if (gpu->config.counter != COUNTER_STUCK)
        gpu->counter_stuck_j = NAN;
    else if (isnan(gpu->counter_stuck_j))
        gpu->counter_stuck_j = healthy_counter_j(gpu);
}

double sensor_busy_pct(const SimGpu *gpu)
{
    if (gpu->config.mig == MIG_ON)
        return NAN;
    double busy_s = before_refresh(gpu, 0).busy_s - before_refresh(gpu, BUSY_WINDOW_S).busy_s;
    return 100 * busy_s / BUSY_WINDOW_S;
}

double sensor_memory_busy_pct(const SimGpu *gpu)
{
    double busy_s =
        before_refresh(gpu, 0).memory_busy_s - before_refresh(gpu, BUSY_WINDOW_S).memory_busy_s;
    return 100 * busy_s / BUSY_WINDOW_S;
}

double sensor_clock_mhz(const SimGpu *gpu)
{
    return gpu->operation.clock_mhz + (gpu->operation.busy > 0 ? gpu->config.clock_skew_mhz : 0);
}

double sensor_temperature_c(const SimGpu *gpu)
{
    if (!isnan(gpu->config.temperature_c))
        return gpu->config.temperature_c;
    /* A card that may draw more has a larger cooler. */
    return 26 + 60 / fmax(gpu->config.cap_max_w, 400) * window_w(gpu, OF_GPU, MEAN_WINDOW_S);
}
