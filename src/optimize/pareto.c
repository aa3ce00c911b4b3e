#include "optimize/pareto.h"

/* So that 10.5 s is within 5% of 10 s, however the division rounds. */
#define ROUNDING 1e-12

static bool is_known(const Cost *cost)
{
    return known(cost->time_s) && known(cost->energy_j);
}

static int faster_first(const void *a, const void *b)
{
    const Cost *first = *(const Cost *const *)a, *second = *(const Cost *const *)b;
    if (first->time_s != second->time_s)
        return first->time_s < second->time_s ? -1 : 1;
    return (first->energy_j > second->energy_j) - (first->energy_j < second->energy_j);
}

void pareto_find(const Cost *costs, size_t count, bool *on_front)
{
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    for (size_t i = 0; i < count; i++) {
        on_front[i] = false;
        if (is_known(&costs[i]))
            g_ptr_array_add(order, (void *)&costs[i]);
    }
    g_ptr_array_sort(order, faster_first);
    const Cost *leanest = NULL;
    for (guint i = 0; i < order->len; i++) {
        const Cost *cost = order->pdata[i];
        if (!leanest || cost->energy_j < leanest->energy_j || faster_first(&cost, &leanest) == 0) {
            leanest = cost;
            on_front[cost - costs] = true;
        }
    }
}

gssize pareto_best(const Cost *costs, size_t count, double reference_s, double max_slowdown_pct)
{
    double limit_s =
        isinf(max_slowdown_pct) ? INFINITY : reference_s * (1 + max_slowdown_pct / 100 + ROUNDING);
    const Cost *best = NULL;
    for (const Cost *cost = costs; cost < costs + count; cost++) {
        if (!is_known(cost) || !(cost->time_s <= limit_s))
            continue;
        if (!best || cost->energy_j < best->energy_j ||
            (cost->energy_j == best->energy_j && cost->time_s < best->time_s))
            best = cost;
    }
    return best ? best - costs : -1;
}
