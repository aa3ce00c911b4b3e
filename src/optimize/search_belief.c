#include "optimize/search_belief.h"

#include <string.h>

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

static void observe(SearchBelief *belief, Gauge gauge, SearchObservation observation)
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
    observe(belief, time_gauge(point), time);
    observe(belief, power_gauge(belief, point), power);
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

SearchBelief search_belief_make(const SearchPrior *prior, SearchObjective objective, double noise,
                                double roughness)
{
    SearchBelief belief = {
        .prior = prior,
        .baseline = prior->size / 2 - 2,
        .exponent = search_time_exponent(objective),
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
