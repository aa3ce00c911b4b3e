#include "optimize/belief.h"

#include <string.h>

enum { CURVES = 48 };

/* How far a real curve strays from its formula over the whole range of settings. */
#define STRAY_TIME 0.04
#define STRAY_ENERGY 0.08
#define BENDING 10.0 /* the weight of straying in slope against straying in level */

/* Clocks and powers are fractions of those at the top. */
typedef struct {
    double scaling;  /* the share of time that follows 1/f */
    double knee;     /* the clock above which memory hides that share */
    double ridge;    /* the clock below which the voltage is at its floor */
    double floor_v;  /* that voltage */
    double standing; /* the share of power that no clock changes */
    double demand;   /* the power that the job would draw, over the baseline cap */
} Physics;

static double between(double low, double high, double share)
{
    return low + (high - low) * share;
}

/* Multiples of irrational numbers fill a cube more evenly than random ones, and need no seed. */
static Physics physics_of(unsigned curve)
{
    static const double PRIMES[] = {2, 3, 5, 7, 11, 13};
    double u[G_N_ELEMENTS(PRIMES)];
    for (size_t i = 0; i < G_N_ELEMENTS(PRIMES); i++)
        u[i] = fmod((curve + 0.5) * sqrt(PRIMES[i]), 1);
    return (Physics){
        .scaling = between(0.05, 1, u[0]),
        .knee = fmin(1, between(0.55, 1.7, u[1])),
        .ridge = between(0.55, 0.85, u[2]),
        .floor_v = between(0.7, 0.92, u[3]),
        .standing = between(0.2, 0.6, u[4]),
        .demand = between(0.45, 1.2, u[5]),
    };
}

static double time_at(const Physics *job, double clock)
{
    return 1 + job->scaling * fmax(job->knee / clock - 1, 0);
}

static double power_at(const Physics *job, double clock)
{
    double voltage = between(job->floor_v, 1, fmax(clock - job->ridge, 0) / (1 - job->ridge));
    return between(job->standing, 1, clock * voltage * voltage);
}

static double clock_at(const Physics *job, SearchKnob knob, double fraction)
{
    if (knob == SEARCH_CLOCK)
        return fraction;
    double low = 0.25, high = 1;
    for (int i = 0; i < 12; i++) {
        double middle = (low + high) / 2;
        *(job->demand * power_at(job, middle) > fraction ? &high : &low) = middle;
    }
    return high;
}

static void trace(const Physics *job, SearchKnob knob, double exponent, const double *fractions,
                  size_t count, double *curve)
{
    double found = clock_at(job, knob, 1);
    for (size_t i = 0; i < count; i++) {
        double clock = clock_at(job, knob, fractions[i]);
        double slowdown = log(time_at(job, clock) / time_at(job, found));
        curve[search_slowdown_of(i)] = slowdown;
        curve[search_cost_of(i)] =
            exponent * slowdown + log(power_at(job, clock) / power_at(job, found));
    }
}

/* Time and energy each wander from the baseline down, in their level and in their slope. */
static void add_straying(SearchPrior *prior, SearchKnob knob, double exponent,
                         const double *fractions, size_t count)
{
    /* Firmware answers a cap in ways of its own, which the formula follows less well. */
    double scale = knob == SEARCH_POWER_CAP ? 4 : 1, delay = exponent - 1;
    for (size_t i = 0; i < count; i++) {
        double *slowdown = prior->covariance + search_slowdown_of(i) * prior->size;
        double *cost = prior->covariance + search_cost_of(i) * prior->size;
        for (size_t j = 0; j < count; j++) {
            double near = 1 - MAX(fractions[i], fractions[j]);
            double far = 1 - MIN(fractions[i], fractions[j]);
            double shared = scale * near * (1 + BENDING * near * (far - near / 3));
            double time = STRAY_TIME * STRAY_TIME * shared;
            slowdown[search_slowdown_of(j)] += time;
            slowdown[search_cost_of(j)] += delay * time;
            cost[search_slowdown_of(j)] += delay * time;
            cost[search_cost_of(j)] += delay * delay * time + STRAY_ENERGY * STRAY_ENERGY * shared;
        }
    }
}

SearchPrior search_prior_make(const SearchGoal *goal, const double *fractions, size_t count)
{
    size_t size = search_slowdown_of(count);
    double exponent = search_time_exponent(goal->objective) + goal->rent_ratio;
    SearchPrior prior = {size, g_new0(double, size), g_new0(double, (size * size)), exponent};
    g_autofree double *curves = g_new0(double, (CURVES * size));
    for (unsigned c = 0; c < CURVES; c++) {
        Physics job = physics_of(c);
        trace(&job, goal->knob, exponent, fractions, count, curves + c * size);
        for (size_t a = 0; a < size; a++)
            prior.mean[a] += curves[c * size + a] / CURVES;
    }
    for (size_t a = 0; a < size; a++) {
        for (size_t b = 0; b <= a; b++) {
            double sum = 0;
            for (unsigned c = 0; c < CURVES; c++)
                sum += curves[c * size + a] * curves[c * size + b];
            prior.covariance[a * size + b] = prior.covariance[b * size + a] =
                sum / CURVES - prior.mean[a] * prior.mean[b];
        }
    }
    add_straying(&prior, goal->knob, exponent, fractions, count);
    /* Wide enough to leave the baseline's own time and power to the measurements. */
    prior.covariance[SEARCH_BASE_TIME * size + SEARCH_BASE_TIME] = 1;
    prior.covariance[SEARCH_BASE_POWER * size + SEARCH_BASE_POWER] = 1;
    return prior;
}

void search_prior_clear(SearchPrior *prior)
{
    g_free(prior->mean);
    g_free(prior->covariance);
}

/* Power lies off its smooth curve by this share of what time does. */
#define POWER_ROUGHNESS 0.7

/* What a run measures: one of the baseline's unknowns, plus multiples of its point's two. */
typedef struct {
    size_t base, point;
    double slowdown, cost;
} Gauge;

static Gauge time_gauge(size_t point)
{
    return (Gauge){SEARCH_BASE_TIME, point, 1, 0};
}

static Gauge power_gauge(const SearchBelief *belief, size_t point)
{
    return (Gauge){SEARCH_BASE_POWER, point, -belief->exponent, 1};
}

static double read_gauge(Gauge gauge, const double *unknowns)
{
    return unknowns[gauge.base] + gauge.slowdown * unknowns[search_slowdown_of(gauge.point)] +
           gauge.cost * unknowns[search_cost_of(gauge.point)];
}

/* The baseline lies off the smooth curve too, and all ratios to it share that. */
static void add_roughness(const SearchBelief *belief, Gauge gauge, double *row)
{
    if (gauge.point == belief->baseline)
        return;
    double rough = belief->roughness * belief->roughness;
    double time = rough * (gauge.slowdown + belief->exponent * gauge.cost);
    double cost = belief->exponent * time + rough * POWER_ROUGHNESS * POWER_ROUGHNESS * gauge.cost;
    for (size_t i = 0; i < belief->baseline; i++) {
        row[search_slowdown_of(i)] += i == gauge.point ? 2 * time : time;
        row[search_cost_of(i)] += i == gauge.point ? 2 * cost : cost;
    }
}

static void discount(Gauge gauge, const double *learnt, size_t size, double *row)
{
    double share = read_gauge(gauge, learnt);
    for (size_t a = 0; a < size; a++)
        row[a] -= share * learnt[a];
}

/* The covariance of every unknown with what the gauge reads. */
static void covary(const SearchBelief *belief, Gauge gauge, double *row)
{
    size_t size = belief->prior->size;
    const double *base = belief->prior->covariance + gauge.base * size;
    const double *slowdown = belief->prior->covariance + search_slowdown_of(gauge.point) * size;
    const double *cost = belief->prior->covariance + search_cost_of(gauge.point) * size;
    for (size_t a = 0; a < size; a++)
        row[a] = base[a] + gauge.slowdown * slowdown[a] + gauge.cost * cost[a];
    add_roughness(belief, gauge, row);
    for (size_t at = 0; at < belief->learnt->len; at += size)
        discount(gauge, &g_array_index(belief->learnt, double, at), size, row);
}

/* Divides a row by the deviation of the reading, which it returns. */
static double standardise(const SearchBelief *belief, Gauge gauge, double doubt, double *row)
{
    double deviation = sqrt(read_gauge(gauge, row) + belief->noise * belief->noise + doubt * doubt);
    double scale = 1 / deviation;
    for (size_t a = 0; a < belief->prior->size; a++)
        row[a] *= scale;
    return deviation;
}

static void condition_on(SearchBelief *belief, Gauge gauge, SearchObservation observation)
{
    size_t size = belief->prior->size;
    g_autofree double *row = g_new0(double, size);
    covary(belief, gauge, row);
    double deviation = standardise(belief, gauge, observation.doubt, row);
    double surprise = (observation.value - read_gauge(gauge, belief->mean)) / deviation;
    belief->log_weight -= surprise * surprise / 2 + log(deviation);
    for (size_t a = 0; a < size; a++) {
        belief->mean[a] += surprise * row[a];
        belief->variance[a] -= row[a] * row[a];
    }
    g_array_append_vals(belief->learnt, row, size);
}

void search_belief_observe(SearchBelief *belief, size_t point, SearchObservation time,
                           SearchObservation power)
{
    condition_on(belief, time_gauge(point), time);
    condition_on(belief, power_gauge(belief, point), power);
}

void search_belief_foresee(const SearchBelief *belief, size_t point, SearchLesson lesson)
{
    Gauge time = time_gauge(point), power = power_gauge(belief, point);
    covary(belief, time, lesson.by_time);
    standardise(belief, time, 0, lesson.by_time);
    covary(belief, power, lesson.by_power);
    discount(power, lesson.by_time, belief->prior->size, lesson.by_power);
    standardise(belief, power, 0, lesson.by_power);
}

SearchBelief search_belief_make(const SearchPrior *prior, double noise, double roughness)
{
    SearchBelief belief = {
        .prior = prior,
        .baseline = prior->size / 2 - 2,
        .exponent = prior->exponent,
        .noise = noise,
        .roughness = roughness,
        .mean = g_new(double, prior->size),
        .variance = g_new0(double, prior->size),
        .learnt = g_array_new(FALSE, FALSE, sizeof(double)),
    };
    memcpy(belief.mean, prior->mean, prior->size * sizeof(double));
    for (size_t a = 0; a < prior->size; a++)
        belief.variance[a] = prior->covariance[a * prior->size + a];
    double rough = 2 * roughness * roughness;
    for (size_t i = 0; i < belief.baseline; i++) {
        belief.variance[search_slowdown_of(i)] += rough;
        belief.variance[search_cost_of(i)] +=
            rough * (belief.exponent * belief.exponent + POWER_ROUGHNESS * POWER_ROUGHNESS);
    }
    return belief;
}

void search_belief_clear(SearchBelief *belief)
{
    g_free(belief->mean);
    g_free(belief->variance);
    g_array_unref(belief->learnt);
}
