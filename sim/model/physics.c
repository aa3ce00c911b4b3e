#include "model/physics.h"

#include <math.h>
#include <stddef.h>

/* With the workload's defaults these give the savings of an A100: 11% within a slowdown of 5%,
 * and 24% at the ridge, the clock below which the voltage stops falling. */
static const double RIDGE = 1020.0 / 1410;
static const double LOWEST_VOLTAGE = 0.8;
static const double STATIC_SHARE = 0.2; /* of the power above idle */

typedef struct {
    double stretch; /* time, relative to that at the top setting */
    double power_w;
} Response;

static Response follow_curve(const Curve *curve, double setting)
{
    const CurvePoint *low = curve->points, *top = &curve->points[curve->count - 1];
    while (low + 1 < top && low[1].setting < setting)
        low++;
    double part = (setting - low->setting) / (low[1].setting - low->setting);
    part = fmin(fmax(part, 0), 1);
    return (Response){(low->time_s + part * (low[1].time_s - low->time_s)) / top->time_s,
                      low->power_w + part * (low[1].power_w - low->power_w)};
}

static Response respond(const Config *config, const Load *load, double clock_mhz)
{
    if (load->curve.knob == CURVE_CLOCK)
        return follow_curve(&load->curve, clock_mhz);
    Response top = {1, load->power_w};
    if (load->curve.knob == CURVE_CAP)
        top = follow_curve(&load->curve, config->cap_w);
    double clock = clock_mhz / config->clock_max_mhz;
    double memory_clock = (config->memory_lock.max_mhz ?: TOP_MEMORY_MHZ) / (double)TOP_MEMORY_MHZ;
    double voltage = LOWEST_VOLTAGE + (1 - LOWEST_VOLTAGE) * fmax(clock - RIDGE, 0) / (1 - RIDGE);
    double drawn = STATIC_SHARE + (1 - STATIC_SHARE) * clock * voltage * voltage;
    return (Response){top.stretch * (load->fixed / memory_clock + (1 - load->fixed) / clock),
                      config->idle_w + (top.power_w - config->idle_w) * drawn};
}

static double total_power_w(const Config *config, const Load *const *loads, unsigned count,
                            const Operation *operation)
{
    double total_w = config->idle_w;
    for (unsigned i = 0; i < count; i++) {
        double alone_w = respond(config, loads[i], operation->clock_mhz).power_w;
        total_w +=
            loads[i]->demand * operation->pace * (alone_w * loads[i]->power_scale - config->idle_w);
    }
    return total_w;
}

static void obey_cap(const Config *config, const Load *const *loads, unsigned count,
                     Operation *operation)
{
    while (operation->power_w > config->cap_w) {
        operation->reasons |= REASON_POWER_CAP;
        uint32_t lower = config_snap_clock(config, operation->clock_mhz - config->clock_step_mhz);
        if (lower == operation->clock_mhz) {
            /* With no lower clock left, the chip pauses for part of the time. */
            operation->pace *=
                (config->cap_w - config->idle_w) / (operation->power_w - config->idle_w);
            operation->power_w = config->cap_w;
            return;
        }
        operation->clock_mhz = lower;
        operation->power_w = total_power_w(config, loads, count, operation);
    }
}

Operation physics_operate(const Config *config, const Load *const *loads, unsigned count)
{
    double demand = 0;
    const Curve *capped = NULL;
    for (unsigned i = 0; i < count; i++) {
        demand += loads[i]->demand;
        if (loads[i]->curve.knob == CURVE_CAP)
            capped = &loads[i]->curve;
    }
    if (demand == 0)
        return (Operation){config_snap_clock(config, config->lock.min_mhz), REASON_IDLE,
                           config->idle_w, 0, 1};
    Operation operation = {
        .clock_mhz = config_snap_clock(config, config->lock.max_mhz ?: config->clock_max_mhz),
        .busy = fmin(demand, 1),
        .pace = 1 / fmax(demand, 1),
    };
    operation.power_w = total_power_w(config, loads, count, &operation);
    /* A recording by cap has the cap's effect in it already. */
    if (!capped)
        obey_cap(config, loads, count, &operation);
    else if (follow_curve(capped, config->cap_w).stretch > 1)
        operation.reasons |= REASON_POWER_CAP;
    return operation;
}

double physics_speed(const Config *config, const Load *load, const Operation *operation)
{
    return operation->pace / respond(config, load, operation->clock_mhz).stretch;
}

/* The output function of the SplitMix64 generator. */
static uint64_t scramble(uint64_t bits)
{
    bits += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

double physics_noise(uint64_t seed, uint64_t stream, uint64_t draw)
{
    uint64_t bits = scramble(scramble(scramble(seed) + stream) + draw);
    double radius = ((double)(bits >> 32) + 1) / 0x1p32, turn = (uint32_t)bits / 0x1p32;
    return sqrt(-2 * log(radius)) * cos(2 * M_PI * turn);
}
