/* What a workload would cost, alone and without noise, at each clock and cap. Nothing is run. */
#include "base/units.h"
#include "cli/commands.h"
#include "cli/plan.h"
#include "render/json.h"

typedef struct {
    const Plan *plan;
    Config configs[MAX_GPUS];
} Forecast;

/* A setting that is unknown stays as the GPU has it, except that no lock is left. */
static json_t *predict(const Forecast *forecast, double ceiling_mhz, double cap_w)
{
    const Plan *plan = forecast->plan;
    const Load *load = &plan->load;
    double speed = INFINITY, clock_mhz = NAN, busy_w = 0, idle_w = 0, rest_w = 0;
    for (unsigned i = 0; i < plan->gpus.count; i++) {
        Config config = forecast->configs[i];
        Situation situation = {.config = &config, .loads = &load};
        situation.has_context = plan->client.lists == LIST_COMPUTE;
        if (known(cap_w))
            config.cap_w = cap_w;
        if (known(ceiling_mhz))
            situation.request.lock =
                (ClockLock){(uint32_t)config.clock_min_mhz, (uint32_t)ceiling_mhz};
        idle_w += physics_operate(&situation).power_w;
        situation.load_count = 1;
        Operation operation = physics_operate(&situation);
        busy_w += operation.power_w;
        rest_w = sum_known(rest_w, config.module_w);
        clock_mhz = min_known(clock_mhz, operation.clock_mhz);
        speed = fmin(speed, load->demand > 0 ? physics_speed(&config, load, &operation) : 1);
    }
    double busy_s = (double)plan->steps * plan->step_s / speed;
    double time_s = plan->startup_s + fmax(busy_s, (double)plan->steps * plan->pace_s);
    double energy_j = busy_w * busy_s + idle_w * (time_s - busy_s);
    json_t *object = json_object();
    json_put(object, "ceiling_mhz", ceiling_mhz);
    json_put(object, "cap_w", known(cap_w) ? cap_w : forecast->configs[0].cap_w);
    json_put(object, "clock_mhz", clock_mhz);
    json_put(object, "time_s", time_s);
    json_put(object, "energy_j", energy_j);
    json_put(object, "module_energy_j", energy_j + rest_w * time_s);
    return object;
}

int command_predict(char **args, GError **error)
{
    Plan plan;
    if (!plan_parse(args, &plan, error))
        return ERROR_FAILED;
    plan.load.power_scale = 1;
    g_autofree Forecast *forecast = g_new0(Forecast, 1);
    forecast->plan = &plan;
    for (unsigned i = 0; i < plan.gpus.count; i++) {
        sim_gpu_lock(plan.gpus.gpus[i]);
        forecast->configs[i] = plan.gpus.gpus[i]->config;
        sim_gpu_unlock(plan.gpus.gpus[i]);
    }
    const Config *first = &forecast->configs[0];
    json_t *clocks = json_array(), *caps = json_array();
    for (uint32_t rank = 0; rank < config_clock_count(first); rank++)
        json_array_append_new(clocks, predict(forecast, config_clock_mhz(first, rank), NAN));
    for (int cap_w = (int)first->cap_max_w;
         cap_w >= first->cap_min_w && first->cap_control != CONTROL_UNSUPPORTED; cap_w--)
        json_array_append_new(caps, predict(forecast, NAN, cap_w));
    json_print(json_pack("{sososo}", "baseline", predict(forecast, NAN, NAN), "clocks", clocks,
                         "caps", caps),
               stdout);
    return 0;
}
