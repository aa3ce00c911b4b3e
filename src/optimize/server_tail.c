#include "optimize/server_tail.h"

#include "optimize/stats.h"

#include <string.h>

/* A request is slow if it is over the baseline's 95th percentile by more than the limit. Their
 * share may grow by this much. */
static const double SLOWEST = 0.05, MOST_GROWTH = 0.0165;

/* The shares of the values over the two from which the steepness is taken. */
static const double HIGH = 0.15, HIGHER = 0.03;

/* While hardly any value is high, as under a light load, no request comes near being slow. */
static const double LATELY_S = 4, HARDLY_ANY = 0.04;

enum { LEAST_VALUES = 48, SORT_EVERY = 16 };

static void measure(ServerTail *tail)
{
    size_t count = MIN(tail->count, TAIL_VALUES);
    g_autofree double *sorted = g_new(double, count);
    memcpy(sorted, tail->values, count * sizeof *sorted);
    stats_sort(sorted, count);
    tail->high = sorted[(size_t)((1 - HIGH) * (double)count)];
    double higher = sorted[(size_t)((1 - HIGHER) * (double)count)];
    tail->steepness = log(HIGH / HIGHER) / fmax(higher - tail->high, 1e-3);
}

void server_tail_add(ServerTail *tail, const ServerCounts *counts, double slowdown)
{
    double value =
        log(counts->value[SERVER_REQUEST_S] / counts->value[SERVER_REQUESTS] / (1 + slowdown));
    if (!isfinite(value) || counts->is_after_break)
        return;
    tail->values[tail->count++ % TAIL_VALUES] = value;
    if (tail->count >= LEAST_VALUES && tail->count % SORT_EVERY == 0)
        measure(tail);
    tail->lately +=
        ((value > tail->high) - tail->lately) * -expm1((tail->at_s - counts->at_s) / LATELY_S);
    tail->at_s = counts->at_s;
}

double server_tail_bears(const ServerTail *tail, double limit)
{
    /* The share of slow requests that there may be, over that which the whole limit leads to. */
    double room = pow(1 + limit, -tail->steepness) + MOST_GROWTH / SLOWEST;
    if (!is_below(room, 1) || tail->lately < HARDLY_ANY)
        return limit;
    return (1 + limit) * pow(room, 1 / tail->steepness) - 1;
}
