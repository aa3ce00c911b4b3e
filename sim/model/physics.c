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

/* The first of the two points around the setting, and how far the setting is towards the second. */
static const CurvePoint *locate(const Curve *curve, double setting, double *part)
{
    const CurvePoint *low = curve->points, *high = &curve->points[curve->count - 1];
    while (low + 1 < high) {
        const CurvePoint *middle = low + (high - low) / 2;
        if (middle->setting < setting)
            low = middle;
        else
            high = middle;
    }
    *part = fmin(fmax((setting - low->setting) / (high->setting - low->setting), 0), 1);
    return low;
}

static double recorded_flow(const Curve *curve, double setting, Flow flow)
{
    if (flow >= CURVE_FLOWS)
        return 0;
    double part;
    const CurvePoint *low = locate(curve, setting, &part);
    return low->flow[flow] + part * (low[1].flow[flow] - low->flow[flow]);
}

static Response follow_curve(const Curve *curve, double setting)
{
    double part;
    const CurvePoint *low = locate(curve, setting, &part), *top = &curve->points[curve->count - 1];
    return (Response){(low->time_s + part * (low[1].time_s - low->time_s)) / top->time_s,
                      low->power_w + part * (low[1].power_w - low->power_w)};
}

double physics_power_share(double clock)
{
    double voltage = LOWEST_VOLTAGE + (1 - LOWEST_VOLTAGE) * fmax(clock - RIDGE, 0) / (1 - RIDGE);
    return STATIC_SHARE + (1 - STATIC_SHARE) * clock * voltage * voltage;
}

static Response respond(const Config *config, const Load *load, double clock_mhz)
{
    if (load->curve.knob == CURVE_CLOCK)
        return follow_curve(&load->curve, clock_mhz);
    Response top = {1, isnan(load->power_w) ? config->load_w : load->power_w};
    if (load->curve.knob == CURVE_CAP)
        top = follow_curve(&load->curve, config->cap_w);
    double clock = clock_mhz / config_boost_mhz(config);
    double memory_clock = config_memory_mhz(config) / config->memory_clock_mhz;
    double drawn = physics_power_share(clock);
    return (Response){top.stretch * (load->fixed / memory_clock + (1 - load->fixed) / clock),
                      config->idle_w + (top.power_w - config->idle_w) * drawn};
}

/* The highest clock that a request allows. */
static uint32_t ceiling_mhz(const Config *config, ClockRequest request)
{
    double mhz = request.application_mhz ?: config->clock_max_mhz;
    if (request.lock.max_mhz)
        mhz = fmin(request.lock.max_mhz, config->lock_limit_mhz);
    return config_snap_clock(config, fmin(mhz, config_boost_mhz(config)));
}

static uint32_t idle_clock_mhz(const Situation *situation)
{
    const Config *config = situation->config;
    double mhz = fmax(config->idle_clock_mhz, situation->request.lock.min_mhz);
    if (situation->has_context)
        mhz = fmax(mhz, config->context_clock_mhz);
    else if (!config->persistence)
        mhz = fmax(mhz, config->cold_clock_mhz);
    return config_snap_clock(config, fmin(mhz, ceiling_mhz(config, situation->request)));
}

/* A context costs power by holding the clock up, so a ceiling below that clock lessens the cost. */
static double context_w(const Situation *situation)
{
    const Config *config = situation->config;
    double ceiling = ceiling_mhz(config, situation->request), least = config->clock_min_mhz;
    if (!(ceiling < config->context_clock_mhz))
        return config->context_w;
    return config->context_w * (ceiling - least) / fmax(config->context_clock_mhz - least, 1);
}

/* What a lock's floor or an open context adds to the power whenever nothing runs. */
static double standby_w(const Situation *situation)
{
    const Config *config = situation->config;
    double floor_mhz =
        fmin(situation->request.lock.min_mhz, ceiling_mhz(config, situation->request));
    double highest_mhz = fmin(config->lock_limit_mhz, config_boost_mhz(config));
    double raised =
        fmax(floor_mhz - config->clock_min_mhz, 0) / fmax(highest_mhz - config->clock_min_mhz, 1);
    return fmax((config->pin_idle_w - config->idle_w) * raised,
                situation->has_context ? context_w(situation) : 0);
}

static double total_power_w(const Situation *situation, const Operation *operation)
{
    const Config *config = situation->config;
    double total_w = config->idle_w + (1 - operation->busy) * standby_w(situation);
    for (unsigned i = 0; i < situation->load_count; i++) {
        const Load *load = situation->loads[i];
        double alone_w = respond(config, load, operation->clock_mhz).power_w;
        total_w += load->demand * operation->pace * (alone_w * load->power_scale - config->idle_w);
    }
    return total_w;
}

static void obey_cap(const Situation *situation, Operation *operation)
{
    const Config *config = situation->config;
    while (operation->power_w > config->cap_w) {
        operation->reasons = REASON_POWER_CAP;
        uint32_t lower = config_snap_clock(config, operation->clock_mhz - config->clock_step_mhz);
        if (lower == operation->clock_mhz) {
            /* With no lower clock left, the chip pauses for part of the time. */
            operation->pace *=
                (config->cap_w - config->idle_w) / (operation->power_w - config->idle_w);
            operation->power_w = config->cap_w;
            return;
        }
        operation->clock_mhz = lower;
        operation->power_w = total_power_w(situation, operation);
    }
}

/* Why a busy GPU that is under its cap runs no faster. A lock gives no reason. */
static uint64_t ceiling_reasons(const Config *config, ClockRequest request)
{
    double asked_mhz = request.lock.max_mhz ?: request.application_mhz ?: config->clock_max_mhz;
    if (ceiling_mhz(config, request) < config_snap_clock(config, asked_mhz))
        return config->limit_reasons;
    bool lowered = !request.lock.max_mhz && asked_mhz < config->clock_max_mhz;
    return lowered ? REASON_APPLICATION_CLOCKS : 0;
}

/* The share of the time for which recorded loads have the GPU and leave it idle. */
static double recorded_pauses(const Situation *situation, const Operation *operation)
{
    double pauses = 0;
    for (unsigned i = 0; i < situation->load_count; i++) {
        const Curve *curve = &situation->loads[i]->curve;
        if (curve->has_flows)
            pauses += 1 - recorded_flow(curve, operation->clock_mhz, FLOW_ENGINE) / 100;
    }
    return pauses * operation->pace;
}

Operation physics_operate(const Situation *situation)
{
    const Config *config = situation->config;
    double demand = 0;
    const Curve *capped = NULL;
    for (unsigned i = 0; i < situation->load_count; i++) {
        demand += situation->loads[i]->demand;
        if (situation->loads[i]->curve.knob == CURVE_CAP)
            capped = &situation->loads[i]->curve;
    }
    if (demand == 0)
        return (Operation){idle_clock_mhz(situation), REASON_IDLE,
                           fmin(config->idle_w + standby_w(situation), config->cap_w), 0, 1};
    Operation operation = {
        .clock_mhz = ceiling_mhz(config, situation->request),
        .reasons = ceiling_reasons(config, situation->request),
        .busy = fmin(demand, 1),
        .pace = 1 / fmax(demand, 1),
    };
    operation.power_w = total_power_w(situation, &operation);
    /* A recording by cap has the cap's effect in it already. */
    if (!capped)
        obey_cap(situation, &operation);
    else if (follow_curve(capped, config->cap_w).stretch > 1)
        operation.reasons |= REASON_POWER_CAP;
    operation.busy -= recorded_pauses(situation, &operation);
    return operation;
}

double physics_speed(const Config *config, const Load *load, const Operation *operation)
{
    return operation->pace / respond(config, load, operation->clock_mhz).stretch;
}

/* A unit of work moves the same bytes and needs the same operations at any clock. The pipes count
 * theirs as a share of the cycles, of which a lower clock has fewer. */
double physics_flow(const Config *config, const Load *load, const Operation *operation, Flow flow)
{
    if (load->curve.has_flows)
        return recorded_flow(&load->curve, operation->clock_mhz, flow) * operation->pace;
    double rate = load->flow[flow] * load->demand;
    if (flow < FLOW_TENSOR || flow > FLOW_MEMORY)
        return rate * operation->pace;
    rate *= physics_speed(config, load, operation);
    if (flow < FLOW_DRAM)
        rate *= (double)config_boost_mhz(config) / operation->clock_mhz;
    return fmin(rate, 100 * load->demand * operation->pace);
}

/* The output function of the SplitMix64 generator. */
static uint64_t scramble(uint64_t bits)
{
    bits += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

static uint64_t random_bits(uint64_t seed, uint64_t stream, uint64_t draw)
{
    return scramble(scramble(scramble(seed) + stream) + draw);
}

double physics_uniform(uint64_t seed, uint64_t stream, uint64_t draw)
{
    return (double)random_bits(seed, stream, draw) / 0x1p64;
}

double physics_noise(uint64_t seed, uint64_t stream, uint64_t draw)
{
    uint64_t bits = random_bits(seed, stream, draw);
    double radius = ((double)(bits >> 32) + 1) / 0x1p32, turn = (uint32_t)bits / 0x1p32;
    return sqrt(-2 * log(radius)) * cos(2 * M_PI * turn);
}
