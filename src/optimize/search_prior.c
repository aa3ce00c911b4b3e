#include "optimize/search_prior.h"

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

SearchPrior search_prior_make(SearchKnob knob, SearchObjective objective, const double *fractions,
                              size_t count)
{
    size_t size = search_slowdown_of(count);
    double exponent = search_time_exponent(objective);
    SearchPrior prior = {size, g_new0(double, size), g_new0(double, (size * size))};
    g_autofree double *curves = g_new0(double, (CURVES * size));
    for (unsigned c = 0; c < CURVES; c++) {
        Physics job = physics_of(c);
        trace(&job, knob, exponent, fractions, count, curves + c * size);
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
    add_straying(&prior, knob, exponent, fractions, count);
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
