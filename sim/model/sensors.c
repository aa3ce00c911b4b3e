#include "model/sensors.h"

#include <math.h>

static const double REFRESH_S = 0.1;
static const double SHORT_WINDOW_S = 0.025;
static const double MEAN_WINDOW_S = 1;
static const double BUSY_WINDOW_S = 0.2;

static double refresh_count(const SimGpu *gpu)
{
    return floor((gpu->now_s - gpu->origin_s) / REFRESH_S);
}

static Moment before_refresh(const SimGpu *gpu, double earlier_s)
{
    return history_at(&gpu->history, gpu->origin_s + refresh_count(gpu) * REFRESH_S - earlier_s);
}

static double window_w(const SimGpu *gpu, double window_s)
{
    return (before_refresh(gpu, 0).energy_j - before_refresh(gpu, window_s).energy_j) / window_s;
}

static double noisy_w(const SimGpu *gpu, double window_s)
{
    double power_w = window_w(gpu, window_s);
    if (gpu->config.noise_pct == 0)
        return power_w;
    double noise =
        physics_noise((uint64_t)gpu->config.seed, gpu->index, (uint64_t)refresh_count(gpu));
    return power_w * fmax(1 + noise * gpu->config.noise_pct / 100, 0);
}

double sensor_instant_w(const SimGpu *gpu)
{
    if (gpu->config.power == POWER_SHORT_WINDOW || gpu->config.power == POWER_SHORT_ONLY)
        return noisy_w(gpu, SHORT_WINDOW_S);
    return gpu->config.power == POWER_INSTANT ? noisy_w(gpu, REFRESH_S) : NAN;
}

double sensor_mean_w(const SimGpu *gpu)
{
    bool lacking = gpu->config.power == POWER_OLD || gpu->config.power == POWER_SHORT_ONLY ||
                   gpu->config.power == POWER_NONE;
    return lacking ? NAN : noisy_w(gpu, MEAN_WINDOW_S);
}

double sensor_usage_w(const SimGpu *gpu)
{
    if (gpu->config.power == POWER_SHORT_ONLY)
        return sensor_instant_w(gpu);
    return gpu->config.power == POWER_OLD ? noisy_w(gpu, REFRESH_S) : sensor_mean_w(gpu);
}

static double healthy_counter_j(const SimGpu *gpu)
{
    return fmax(before_refresh(gpu, 0).energy_j + gpu->counter_offset_j, 0);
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
        gpu->counter_offset_j = gpu->config.counter_j - before_refresh(gpu, 0).energy_j;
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

double sensor_temperature_c(const SimGpu *gpu)
{
    if (!isnan(gpu->config.temperature_c))
        return gpu->config.temperature_c;
    return 26 + 0.15 * window_w(gpu, MEAN_WINDOW_S);
}
