/* What a workload would cost, alone and without noise, at each clock and cap. Nothing is run. */
#include "cli/predict.h"

#include "base/units.h"
#include "cli/commands.h"
#include "cli/plan.h"
#include "render/json.h"

Config predict_config(SimGpu *gpu)
{
    sim_gpu_lock(gpu);
    Config config = gpu->config;
    sim_gpu_unlock(gpu);
    return config;
}

Running predict_running(const Config *config, FixedSetting setting, bool has_context,
                        const Load *load)
{
    Config set = *config;
    Situation situation = {
        .config = &set, .has_context = has_context, .loads = &load, .load_count = load != NULL};
    if (known(setting.cap_w))
        set.cap_w = setting.cap_w;
    if (known(setting.ceiling_mhz))
        situation.request.lock =
            (ClockLock){(uint32_t)set.clock_min_mhz, (uint32_t)setting.ceiling_mhz};
    Operation operation = physics_operate(&situation);
    return (Running){operation,
                     load && load->demand > 0 ? physics_speed(&set, load, &operation) : 1};
}

static json_t *describe(const Config *config, FixedSetting setting, Predict predict, void *data)
{
    json_t *object = json_object();
    json_put(object, "ceiling_mhz", setting.ceiling_mhz);
    json_put(object, "cap_w", known(setting.cap_w) ? setting.cap_w : config->cap_w);
    predict(data, setting, object);
    return object;
}

json_t *predict_settings(const Config *config, bool has_caps, Predict predict, void *data)
{
    json_t *clocks = json_array(), *caps = json_array();
    for (uint32_t rank = 0; rank < config_clock_count(config); rank++) {
        FixedSetting setting = {config_clock_mhz(config, rank), NAN};
        json_array_append_new(clocks, describe(config, setting, predict, data));
    }
    for (int cap_w = (int)config->cap_max_w;
         has_caps && cap_w >= config->cap_min_w && config->cap_control != CONTROL_UNSUPPORTED;
         cap_w--)
        json_array_append_new(caps, describe(config, (FixedSetting){NAN, cap_w}, predict, data));
    json_t *baseline = describe(config, (FixedSetting){NAN, NAN}, predict, data);
    return json_pack("{sososo}", "baseline", baseline, "clocks", clocks, "caps", caps);
}

typedef struct {
    const Plan *plan;
    Config configs[MAX_GPUS];
} Forecast;

static void predict_work(void *data, FixedSetting setting, json_t *object)
{
    const Forecast *forecast = data;
    const Plan *plan = forecast->plan;
    bool has_context = plan->client.lists == LIST_COMPUTE;
    double speed = INFINITY, clock_mhz = NAN, busy_w = 0, idle_w = 0, rest_w = 0;
    for (unsigned i = 0; i < plan->gpus.count; i++) {
        const Config *config = &forecast->configs[i];
        Running running = predict_running(config, setting, has_context, &plan->load);
        idle_w += predict_running(config, setting, has_context, NULL).operation.power_w;
        busy_w += running.operation.power_w;
        rest_w = sum_known(rest_w, config->module_w);
        clock_mhz = min_known(clock_mhz, running.operation.clock_mhz);
        speed = fmin(speed, running.speed);
    }
    double busy_s = (double)plan->steps * plan->step_s / speed;
    double time_s = plan->startup_s + fmax(busy_s, (double)plan->steps * plan->pace_s);
    double energy_j = busy_w * busy_s + idle_w * (time_s - busy_s);
    json_put(object, "clock_mhz", clock_mhz);
    json_put(object, "time_s", time_s);
    json_put(object, "energy_j", energy_j);
    json_put(object, "module_energy_j", energy_j + rest_w * time_s);
}

int command_predict(char **args, GError **error)
{
    Plan plan;
    if (!plan_parse(args, &plan, error))
        return ERROR_FAILED;
    plan.load.power_scale = 1;
    g_autofree Forecast *forecast = g_new0(Forecast, 1);
    forecast->plan = &plan;
    for (unsigned i = 0; i < plan.gpus.count; i++)
        forecast->configs[i] = predict_config(plan.gpus.gpus[i]);
    json_print(predict_settings(&forecast->configs[0], true, predict_work, forecast), stdout);
    return 0;
}
