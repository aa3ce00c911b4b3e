/* What really happened, for tests to hold measurements against. Times are on the monotonic clock.
 */
#include "cli/commands.h"
#include "model/sensors.h"
#include "render/json.h"

#include <math.h>

static const char *const SETTER_NAMES[SETTER_COUNT] = {
    [SETTER_LOCK] = "lock",
    [SETTER_UNLOCK] = "reset_lock",
    [SETTER_MEMORY_LOCK] = "memory_lock",
    [SETTER_MEMORY_UNLOCK] = "reset_memory_lock",
    [SETTER_CAP] = "cap",
    [SETTER_PERSISTENCE] = "persistence",
    [SETTER_COMPUTE_MODE] = "compute_mode",
    [SETTER_APPLICATION_CLOCKS] = "application_clocks",
    [SETTER_APPLICATION_RESET] = "reset_application_clocks",
};

static const char *const MODE_NAMES[] = {
    [COMPUTE_DEFAULT] = "default",
    [COMPUTE_PROHIBITED] = "prohibited",
    [COMPUTE_EXCLUSIVE] = "exclusive",
};

/* One GPU's part of a workload. */
typedef struct {
    Record record;
    unsigned gpu;
    bool running;
} Part;

static json_t *describe_lock(ClockLock lock)
{
    return lock.max_mhz ? json_pack("[ii]", (int)lock.min_mhz, (int)lock.max_mhz) : json_null();
}

static json_t *describe_gpu(const SimGpu *gpu)
{
    const Config *config = &gpu->config;
    json_t *object = json_object(), *calls = json_object();
    json_put(object, "index", gpu->index);
    json_object_set_new(object, "uuid", json_string(machine_uuid(gpu, WHOLE_GPU).text));
    json_put(object, "time_s", gpu->now_s);
    Moment now = history_at(&gpu->history, gpu->now_s);
    json_put(object, "energy_j", now.energy_j);
    json_put(object, "module_energy_j", now.energy_j + now.rest_j);
    json_put(object, "power_w", gpu->operation.power_w);
    json_put(object, "clock_mhz", gpu->operation.clock_mhz);
    json_object_set_new(object, "lock_mhz", describe_lock(config->lock));
    json_object_set_new(object, "acting_lock_mhz", describe_lock(sim_gpu_acting(gpu).lock));
    json_put(object, "reported_clock_mhz", sensor_clock_mhz(gpu));
    json_put(object, "boost_mhz", config_boost_mhz(config));
    json_put(object, "application_clock_mhz", config->application_mhz);
    json_put(object, "application_memory_clock_mhz", config->application_memory_mhz);
    json_object_set_new(object, "memory_lock_mhz", describe_lock(config->memory_lock));
    json_put(object, "cap_w", config->cap_w);
    json_object_set_new(object, "persistence", json_boolean(config->persistence));
    json_object_set_new(object, "compute_mode", json_string(MODE_NAMES[config->compute_mode]));
    json_put(object, "attaches", (double)gpu->attaches);
    json_put(object, "queries", (double)gpu->queries);
    json_put(object, "lists", (double)gpu->lists);
    json_put(object, "driver_s", gpu->driver_s);
    for (Setter setter = 0; setter < SETTER_COUNT; setter++)
        json_put(calls, SETTER_NAMES[setter], (double)gpu->setter_calls[setter]);
    json_object_set_new(object, "setter_calls", calls);
    json_put(object, "trapped_pid", gpu->trapped_pid ? (double)gpu->trapped_pid : NAN);
    return object;
}

static void collect_parts(SimGpu *gpu, GArray *parts)
{
    for (uint64_t i = 0; i < MIN(gpu->record_count, KEPT_RECORDS); i++) {
        Part part = {gpu->records[i], gpu->index, false};
        g_array_append_val(parts, part);
    }
    for (unsigned slot = 0; slot < MAX_JOBS; slot++) {
        const Job *job = sim_gpu_job(gpu, slot);
        if (job) {
            Part part = {sim_gpu_record(gpu, job), gpu->index, true};
            g_array_append_val(parts, part);
        }
    }
}

static int by_workload(const void *a, const void *b)
{
    uint64_t left = ((const Part *)a)->record.id, right = ((const Part *)b)->record.id;
    return (left > right) - (left < right);
}

/* Adds the workload whose first part this is to one of the lists, and gives the part after it. */
static guint add_workload(const GArray *parts, guint first, json_t *finished, json_t *running)
{
    Record whole = g_array_index(parts, Part, first).record;
    json_t *object = json_object(), *gpus = json_array();
    bool is_running = false;
    whole.energy_j = whole.rest_j = 0;
    guint next = first;
    for (; next < parts->len && g_array_index(parts, Part, next).record.id == whole.id; next++) {
        const Part *part = &g_array_index(parts, Part, next);
        json_array_append_new(gpus, json_integer(part->gpu));
        whole.start_s = fmin(whole.start_s, part->record.start_s);
        whole.end_s = fmax(whole.end_s, part->record.end_s);
        whole.energy_j += part->record.energy_j;
        whole.rest_j += part->record.rest_j;
        whole.killed |= part->record.killed;
        is_running |= part->running;
    }
    json_put(object, "pid", whole.pid);
    json_object_set_new(object, "gpus", gpus);
    json_put(object, "start_s", whole.start_s);
    json_put(object, "end_s", is_running ? NAN : whole.end_s);
    json_put(object, "duration_s", whole.end_s - whole.start_s);
    json_put(object, "energy_j", whole.energy_j);
    json_put(object, "module_energy_j", whole.energy_j + whole.rest_j);
    json_object_set_new(object, "killed", json_boolean(whole.killed));
    json_array_append_new(is_running ? running : finished, object);
    return next;
}

int command_truth(char **args, GError **error)
{
    if (args[1])
        return error_usage(error, "truth takes no arguments");
    Machine *machine = command_machine(error);
    if (!machine)
        return ERROR_FAILED;
    json_t *gpus = json_array(), *finished = json_array(), *running = json_array();
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(Part));
    for (SimGpu *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count; gpu++) {
        sim_gpu_lock(gpu);
        json_array_append_new(gpus, describe_gpu(gpu));
        collect_parts(gpu, parts);
        sim_gpu_unlock(gpu);
    }
    g_array_sort(parts, by_workload);
    for (guint next = 0; next < parts->len;)
        next = add_workload(parts, next, finished, running);
    json_print(json_pack("{sososo}", "gpus", gpus, "workloads", finished, "running", running),
               stdout);
    return 0;
}
