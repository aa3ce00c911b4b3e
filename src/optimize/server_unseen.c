#include "optimize/server_unseen.h"

static const double LEAST_BUSY_S = 0.15, WORKED_S = 3, LEAST_DOUBT = 0.005, SLICE_KEPT = 0.98;

/* Of the evidence against a GPU: one comparison's worth, if that was clear. */
static const double SUSPICIOUS = 2;

/* A GPU's work has changed if its traffic is this far from that of the last few seconds, beyond
 * what the load and the setting explain, in several slices in a row. */
static const double CHANGE_DEVIATIONS = 3, LEAST_CHANGE = 0.05, RECENT_S = 8;

enum { LEAST_COMPARISONS = 4, ODD_SLICES = 3 };

void server_unseen_sample(ServerUnseen *unseen, const LiveSample *sample, double depth)
{
    double step_s = unseen->at_s > 0 ? sample->at_s - unseen->at_s : 0;
    unseen->at_s = sample->at_s;
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++) {
        const GpuActivity *gpu = &sample->gpus[i];
        if (!known(gpu->busy + gpu->memory + depth))
            continue;
        ServerTraffic *open = &unseen->gpus[i].open;
        open->busy_s += step_s * gpu->busy;
        open->memory_s += step_s * gpu->memory;
        open->depth_s += step_s * gpu->busy * depth;
    }
}

static unsigned count_working(const ServerUnseen *unseen)
{
    unsigned count = 0;
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++)
        count += unseen->gpus[i].lately.busy_s > 0;
    return count;
}

static void watch_for_change(ServerGpu *gpu, const ServerPoint *point)
{
    LiveFigure rise = server_fit_differ(&gpu->fit, point, &gpu->recent);
    double by_setting = log1p(point->terms[LOAD_STRETCH]) - log1p(gpu->recent.terms[LOAD_STRETCH]);
    double beyond = fabs(rise.mean - by_setting / 2) - fabs(by_setting) / 2;
    bool is_odd =
        gpu->recent.busy_s > 0 && beyond > fmax(CHANGE_DEVIATIONS * rise.doubt, LEAST_CHANGE);
    gpu->odd_slices = is_odd ? gpu->odd_slices + 1 : 0;
    if (gpu->odd_slices >= ODD_SLICES) {
        gpu->comparisons = gpu->odd_slices = 0;
        gpu->recent = gpu->spell = gpu->baseline = (ServerPoint){0};
    } else if (!is_odd) {
        server_mean_add(&gpu->recent, point, RECENT_S);
    }
}

void server_unseen_slice(ServerUnseen *unseen, const ServerPoint *load, ServerPoint *points)
{
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++) {
        ServerGpu *gpu = &unseen->gpus[i];
        ServerTraffic open = gpu->open;
        gpu->open = (ServerTraffic){0};
        gpu->lately.busy_s = SLICE_KEPT * gpu->lately.busy_s + open.busy_s;
        gpu->lately.memory_s = SLICE_KEPT * gpu->lately.memory_s + open.memory_s;
        points[i] = (ServerPoint){0};
        if (open.busy_s < LEAST_BUSY_S || open.memory_s == 0)
            continue;
        points[i] = *load;
        points[i].busy_s = open.busy_s;
        points[i].value = log(open.busy_s / open.memory_s);
        points[i].terms[LOAD_STRETCH] = open.depth_s / (open.busy_s - open.depth_s);
        watch_for_change(gpu, &points[i]);
        server_fit_add(&gpu->fit, &points[i]);
    }
}

bool server_unseen_compare(ServerUnseen *unseen, LiveAccount *account, const ServerPoint *spell,
                           const ServerPoint *baseline, double stretch, LiveFigure token_time)
{
    LiveTraffic traffic[LIVE_MOST_GPUS] = {0};
    if (count_working(unseen) < 2)
        return false;
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++) {
        ServerGpu *gpu = &unseen->gpus[i];
        if (spell[i].busy_s == 0 && baseline[i].busy_s == 0)
            continue;
        gpu->spell = spell[i].busy_s > 0 ? spell[i] : gpu->spell;
        gpu->baseline = baseline[i].busy_s > 0 ? baseline[i] : gpu->baseline;
        if (gpu->spell.busy_s == 0 || gpu->baseline.busy_s == 0 ||
            gpu->spell.terms[LOAD_STRETCH] - gpu->baseline.terms[LOAD_STRETCH] < stretch / 2)
            continue;
        gpu->comparisons++;
        LiveFigure time = server_fit_compare(&gpu->fit, &gpu->spell, &gpu->baseline, stretch);
        traffic[i] = (LiveTraffic){exp(-fmax(gpu->spell.value, gpu->baseline.value)),
                                   time.mean - token_time.mean,
                                   hypot(hypot(time.doubt, token_time.doubt), LEAST_DOUBT)};
    }
    return live_unseen_weigh(&unseen->evidence, account, traffic, stretch / (1 + stretch));
}

bool server_unseen_is_suspected(const ServerUnseen *unseen)
{
    if (count_working(unseen) < 2)
        return false;
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++) {
        const ServerGpu *gpu = &unseen->gpus[i];
        bool is_new = gpu->lately.memory_s > LEAST_BUSY_S && gpu->comparisons < LEAST_COMPARISONS;
        if (is_new ||
            (gpu->lately.busy_s > LEAST_BUSY_S && unseen->evidence.gpus[i].evidence > SUSPICIOUS))
            return true;
    }
    return false;
}

bool server_unseen_has_stranger(const ServerUnseen *unseen)
{
    bool has_low = false, has_high = false;
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++) {
        ServerTraffic lately = unseen->gpus[i].lately;
        if (lately.busy_s < WORKED_S)
            continue;
        has_low |= lately.memory_s < LIVE_LEAST_ACTIVITY * lately.busy_s;
        has_high |= lately.memory_s > 2 * LIVE_LEAST_ACTIVITY * lately.busy_s;
    }
    return has_low && has_high;
}
