#include "optimize/server_idle.h"

#include "base/units.h"

static const double LEAST_S = 3, LEAST_SCATTER_W = 0.1;

/* Before it is measured, the saving is taken to be this share of the idle power. */
static const LiveFigure GUESS = {0.25, 0.35};

static void measure(ServerIdle *idle)
{
    double seconds = idle->last_s, deeper = idle->last_depth - idle->mean_depth;
    double higher = idle->last_w - idle->mean_w;
    idle->count++;
    idle->seconds += seconds;
    double share = seconds / idle->seconds, weight = seconds * (1 - share);
    idle->mean_depth += share * deeper;
    idle->mean_w += share * higher;
    idle->depth_depth += weight * deeper * deeper;
    idle->depth_w += weight * deeper * higher;
    idle->w_w += weight * higher * higher;
}

void server_idle_add(ServerIdle *idle, LiveSpan *span, double idle_w)
{
    double seconds = span->amount[LIVE_TIME], idle_s = seconds - span->amount[LIVE_WORK];
    if (seconds <= 0)
        return;
    double depth = span->exposure[LIVE_TIME] / seconds;
    idle->idle_s += idle_s;
    idle->exposure_s += depth * idle_s;
    /* The spans next to work may hold some of its energy. */
    idle->in_a_row = span->amount[LIVE_WORK] == 0 ? idle->in_a_row + 1 : 0;
    if (idle->in_a_row > 2)
        measure(idle);
    idle->last_s = seconds;
    idle->last_depth = depth;
    idle->last_w = idle_w + span->amount[LIVE_ENERGY] / seconds;
    double own_w = server_idle_baseline_w(idle) - server_idle_saved_w(idle).mean * depth;
    if (!known(own_w))
        return;
    span->amount[LIVE_ENERGY] += (idle_w - own_w) * idle_s;
    span->exposure[LIVE_ENERGY] += (idle_w - own_w) * idle_s * depth;
}

double server_idle_baseline_w(const ServerIdle *idle)
{
    return idle->seconds < LEAST_S
               ? NAN
               : idle->mean_w + server_idle_saved_w(idle).mean * idle->mean_depth;
}

LiveFigure server_idle_saved_w(const ServerIdle *idle)
{
    if (idle->seconds < LEAST_S || idle->mean_w <= 0)
        return (LiveFigure){0, 0};
    double explained = idle->depth_depth > 1e-9 ? pow(idle->depth_w, 2) / idle->depth_depth : 0;
    double variance = fmax((idle->w_w - explained) / idle->count, pow(LEAST_SCATTER_W, 2));
    double guess_weight = pow(GUESS.doubt * idle->mean_w, -2);
    double weight = guess_weight + idle->depth_depth / variance;
    return (LiveFigure){(guess_weight * GUESS.mean * idle->mean_w - idle->depth_w / variance) /
                            weight,
                        1 / sqrt(weight)};
}
