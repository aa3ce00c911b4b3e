#include "optimize/pacing.h"

#include "optimize/tuner_pairs.h"

/* The standard errors by which the rise in busy time must pass twice that in the job's time. */
#define CLEAR_ERRORS 2.5

/* Both times are regressed on depth, which has no noise. Regressing one on the other would let a
 * noisy utilisation make any job look paced. */
static bool is_paced_above(const GArray *runs, double too_deep)
{
    Spread depth = {0}, busy = {0}, error = {0};
    const PacingRun *first = (const PacingRun *)runs->data, *end = first + runs->len;
    for (const PacingRun *run = first; run < end; run++) {
        if (run->depth >= too_deep)
            continue;
        spread_add(&depth, run->depth);
        spread_add(&busy, run->busy_s);
        spread_add(&error, run->busy_error_s);
    }
    double xx = 0, x_time = 0, x_busy = 0, busy_squares = 0;
    for (const PacingRun *run = first; run < end; run++) {
        if (run->depth >= too_deep)
            continue;
        double x = run->depth - spread_mean(&depth), y = run->busy_s - spread_mean(&busy);
        xx += x * x;
        x_time += x * run->time_s;
        x_busy += x * y;
        busy_squares += y * y;
    }
    if (!is_above(spread_max(&depth), spread_min(&depth)))
        return false;
    double residual = fmax(busy_squares - x_busy * x_busy / xx, 0);
    double variance = depth.count > 2 ? residual / (double)(depth.count - 2) : 0;
    double deviation = fmax(sqrt(variance), spread_mean(&error));
    return x_busy - 2 * fmax(x_time, 0) > CLEAR_ERRORS * deviation * sqrt(xx);
}

bool pacing_is_external(const GArray *runs, double max_slowdown_pct)
{
    if (runs->len < 2)
        return false;
    double longest_s = g_array_index(runs, PacingRun, 0).time_s *
                       (1 + (max_slowdown_pct + TUNER_OVERRUN_PCT) / 100);
    double too_deep = INFINITY;
    for (guint i = 0; i < runs->len; i++)
        if (is_above(g_array_index(runs, PacingRun, i).time_s, longest_s))
            too_deep = fmin(too_deep, g_array_index(runs, PacingRun, i).depth);
    return is_paced_above(runs, INFINITY) || is_paced_above(runs, too_deep);
}
