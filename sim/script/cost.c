#include "script/cost.h"

#include "base/units.h"
#include "cli/predict.h"
#include "render/json.h"
#include "script/service.h"

void cost_add_request(Cost *cost, double latency_s)
{
    cost->requests++;
    cost->latency_sum_s += latency_s;
    if (cost->latencies_s)
        g_array_append_val(cost->latencies_s, latency_s);
}

static int by_value(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double percentile(const GArray *sorted, double share)
{
    if (!sorted || sorted->len == 0)
        return NAN;
    return g_array_index(sorted, double, (guint)ceil(share * sorted->len) - 1);
}

void cost_finish(Cost *cost, json_t *object)
{
    g_autoptr(GArray) latencies_s = g_steal_pointer(&cost->latencies_s);
    json_put(object, "time_s", cost->time_s);
    json_put(object, "energy_j", cost->energy_j);
    json_put(object, "busy_s", cost->busy_s);
    if (cost->requests == 0)
        return;
    if (latencies_s)
        g_array_sort(latencies_s, by_value);
    json_put(object, "latency_mean_s", cost->latency_sum_s / (double)cost->requests);
    json_put(object, "latency_median_s", percentile(latencies_s, 0.5));
    json_put(object, "latency_p99_s", percentile(latencies_s, 0.99));
    if (cost->tokens == 0)
        return;
    json_put(object, "requests", (double)cost->requests);
    json_put(object, "tokens", cost->tokens);
    json_put(object, "time_per_token_s", cost->token_sum_s / cost->tokens);
    json_t *permilles = latencies_s ? json_put_array(object, "latency_permilles_s") : NULL;
    for (int i = 1; permilles && i <= 1000; i++)
        json_array_append_new(permilles, json_quantity(percentile(latencies_s, i / 1000.0)));
}

/* How a load runs under the setting. Each figure but the speed is summed over its GPUs. */
typedef struct {
    double speed, above_idle_w, busy;
} Pace;

typedef struct {
    const Script *script;
    Config configs[MAX_GPUS]; /* by the GPU's index */
    FixedSetting setting;
    GHashTable
        *paces; /* by phase, one for each slice of its trace; the speed is 0 until it is needed */
    Cost cost;
} Forecast;

static double idle_w(const Forecast *forecast, const SimGpu *gpu, bool has_context)
{
    const Config *config = &forecast->configs[gpu->index];
    return predict_running(config, forecast->setting, has_context, NULL).operation.power_w;
}

static Pace pace_on(const Forecast *forecast, const Phase *phase, unsigned place, const Load *load)
{
    const SimGpu *gpu = phase->plan.gpus.gpus[place];
    bool has_context = phase->plan.client.lists == LIST_COMPUTE;
    Running running =
        predict_running(&forecast->configs[gpu->index], forecast->setting, has_context, load);
    return (Pace){running.speed / phase->parts[place],
                  running.operation.power_w - idle_w(forecast, gpu, has_context),
                  running.operation.busy};
}

/* The means over a step, in which each GPU works and then waits for the slowest. */
static Pace pace_together(const Forecast *forecast, const Phase *phase, const Load *load)
{
    Pace alone[MAX_GPUS], pace = {.speed = INFINITY};
    for (unsigned i = 0; i < phase->plan.gpus.count; i++) {
        alone[i] = pace_on(forecast, phase, i, load);
        pace.speed = fmin(pace.speed, alone[i].speed);
    }
    for (unsigned i = 0; i < phase->plan.gpus.count; i++) {
        Pace waiting = phase->spin ? pace_on(forecast, phase, i, phase->spin) : alone[i];
        double waits = 1 - pace.speed / alone[i].speed;
        pace.above_idle_w +=
            alone[i].above_idle_w + waits * (waiting.above_idle_w - alone[i].above_idle_w);
        pace.busy += alone[i].busy + waits * (waiting.busy - alone[i].busy);
    }
    return pace;
}

static Pace *find_paces(Forecast *forecast, const Phase *phase)
{
    Pace *paces = g_hash_table_lookup(forecast->paces, phase);
    if (paces)
        return paces;
    paces = g_new0(Pace, phase->trace ? phase->trace->runs * phase->trace->slices : 1);
    g_hash_table_insert(forecast->paces, (void *)phase, paces);
    return paces;
}

/* Of a phase with no trace. */
static const Pace *find_pace(Forecast *forecast, const Phase *phase)
{
    Pace *pace = find_paces(forecast, phase);
    if (pace->speed == 0)
        *pace = pace_together(forecast, phase, &phase->plan.load);
    return pace;
}

/* Adds what the GPUs draw above idle at that pace, and gives the time back. */
static double spend(Forecast *forecast, const Pace *pace, double time_s)
{
    forecast->cost.energy_j += time_s * pace->above_idle_w;
    forecast->cost.busy_s += time_s * pace->busy;
    return time_s;
}

/* Adds the cost of the stage's steps and gaps, and gives their time. */
static double add_steps(Forecast *forecast, const Worker *worker, const Stage *stage)
{
    const Phase *phase = stage->phase;
    double time_s = (double)phase->plan.steps * phase->gap_s;
    if (phase->spin) {
        Pace spinning = pace_together(forecast, phase, phase->spin);
        spend(forecast, &spinning, time_s);
    }
    if (!phase->trace) {
        const Pace *pace = find_pace(forecast, phase);
        return time_s + spend(forecast, pace, stage->work_s / pace->speed);
    }
    Pace *paces = find_paces(forecast, phase);
    for (uint64_t i = 0; i < phase->plan.steps; i++) {
        const Step *step = stage_step(worker, stage, i);
        Pace *pace = &paces[step->slice];
        if (pace->speed == 0)
            *pace = pace_together(forecast, phase, step_load(phase, step));
        time_s += spend(forecast, pace, step->work_s / pace->speed);
    }
    return time_s;
}

/* Gives the time at which the last request is done. */
static double serve(Forecast *forecast, const Worker *worker, const Stage *stage, double opened_s,
                    double now_s)
{
    double stretch = 1 / find_pace(forecast, stage->phase)->speed;
    for (uint64_t i = 0; i < stage->phase->plan.steps; i++) {
        const Step *step = stage_step(worker, stage, i);
        double arrival_s = opened_s + step->arrival_s;
        now_s = MAX(now_s, arrival_s) + step->work_s * stretch + stage->phase->gap_s;
        cost_add_request(&forecast->cost, now_s - arrival_s);
    }
    return now_s;
}

/* Each step has a load of its own, so this adds its own work. Gives the time at which it ends. */
static double serve_tokens(Forecast *forecast, const Worker *worker, const Stage *stage,
                           double now_s)
{
    Service *service = service_new(forecast->script, worker, stage, now_s, &forecast->cost);
    Load load = stage->phase->plan.load;
    Pace paces[SERVICE_MIXES] = {0};
    while (known(service_next_s(service, now_s))) {
        now_s = service_next_s(service, now_s);
        double work_s = service_begin_step(service, now_s, &load);
        Pace *kept = &paces[service_step_mix(service)];
        Pace pace = *kept = kept->speed > 0 ? *kept : pace_together(forecast, stage->phase, &load);
        now_s += work_s / pace.speed;
        forecast->cost.energy_j += work_s / pace.speed * pace.above_idle_w;
        forecast->cost.busy_s += work_s / pace.speed * pace.busy;
        service_end_step(service, now_s);
    }
    now_s = fmax(now_s, service_closes_s(service));
    service_free(service);
    return now_s;
}

/* Adds what the worker's GPUs draw above their power with no process. Gives when it ends. */
static double add_worker(Forecast *forecast, const Worker *worker)
{
    Visible joined = {0};
    double now_s = 0, opened_s = 0, context_w = 0;
    for (guint k = 0; k < worker->stages->len; k++) {
        const Stage *stage = &g_array_index(worker->stages, Stage, k);
        const Plan *plan = &stage->phase->plan;
        for (unsigned i = 0; i < plan->gpus.count; i++) {
            SimGpu *gpu = plan->gpus.gpus[i];
            if (visible_has(&joined, gpu))
                continue;
            joined.gpus[joined.count++] = gpu;
            context_w += idle_w(forecast, gpu, plan->client.lists == LIST_COMPUTE) -
                         idle_w(forecast, gpu, false);
        }
        double began_s = now_s;
        double steps_s = stage->phase->service ? 0 : add_steps(forecast, worker, stage);
        now_s += plan->startup_s;
        if (stage->opens_service)
            opened_s = now_s;
        if (stage->phase->service)
            now_s = serve_tokens(forecast, worker, stage, now_s);
        else if (plan->pace_s > 0)
            now_s = serve(forecast, worker, stage, opened_s, now_s);
        else
            now_s += steps_s;
        forecast->cost.energy_j += (now_s - began_s) * context_w;
    }
    return now_s;
}

static void predict(void *data, FixedSetting setting, json_t *object)
{
    Forecast *forecast = data;
    const Script *script = forecast->script;
    Cost *cost = &forecast->cost;
    forecast->setting = setting;
    g_hash_table_remove_all(forecast->paces);
    *cost = (Cost){0};
    if (!known(setting.ceiling_mhz) && !known(setting.cap_w))
        cost->latencies_s = g_array_new(FALSE, FALSE, sizeof(double));
    double resting_w = 0;
    for (const Worker *w = script->workers; w < script->workers + script->worker_count; w++) {
        cost->time_s = fmax(cost->time_s, add_worker(forecast, w));
        for (unsigned i = 0; i < w->gpus.count; i++)
            resting_w += idle_w(forecast, w->gpus.gpus[i], false);
    }
    cost->energy_j += resting_w * cost->time_s;
    cost_finish(cost, object);
}

json_t *cost_predict(const Script *script, bool has_caps)
{
    g_autofree Forecast *forecast = g_new0(Forecast, 1);
    g_autoptr(GHashTable) paces = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    forecast->script = script;
    forecast->paces = paces;
    const Config *first = NULL;
    for (const Worker *w = script->workers; w < script->workers + script->worker_count; w++)
        for (unsigned i = 0; i < w->gpus.count; i++) {
            Config *config = &forecast->configs[w->gpus.gpus[i]->index];
            *config = predict_config(w->gpus.gpus[i]);
            first = first ?: config;
        }
    return predict_settings(first, has_caps, predict, forecast);
}
