#include "experiment/node_runs.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/signals.h"
#include "experiment/node_records.h"
#include "results/status_view.h"
#include "slurm/allocation.h"

#include <unistd.h>

/* Interim reports thin out as a run goes on, since the controller hears every node's. */
static const double INTERIM_SHARE = 0.01, SHORTEST_INTERIM_S = 0.25, LONGEST_INTERIM_S = 30;

typedef struct {
    const Gpus *gpus;
    Usage usage;
    double since_s, due_s;
    bool warned; /* a signal has come, which Slurm may follow with KILL */
} Serving;

static const struct {
    const char *key;
    size_t offset;
} FIGURES[] = {
#define FIGURE(field)                   \
    {                                   \
#field, offsetof(Totals, field) \
    }
    FIGURE(gpu_j),  FIGURE(host_j),  FIGURE(total_j),   FIGURE(gpu_w),
    FIGURE(host_w), FIGURE(total_w), FIGURE(clock_mhz),
#undef FIGURE
};

static NodeRun read_node(const char *name, json_t *said)
{
    NodeRun node = {.name = g_strdup(name),
                    .totals = TOTALS_UNKNOWN,
                    .how = BY_DEFAULT,
                    .gpus = json_array(),
                    .report = json_incref(said)};
    for (size_t i = 0; i < json_array_size(said); i++) {
        json_t *line = json_array_get(said, i);
        json_array_append(node.gpus, json_object_get(line, "gpu"));
        node.interrupted = json_object_get(line, "interim");
        if (!json_object_get(line, "done") && !node.interrupted)
            continue;
        node.answered = true;
        for (size_t j = 0; j < G_N_ELEMENTS(FIGURES); j++) {
            json_t *value = json_object_get(line, FIGURES[j].key);
            G_STRUCT_MEMBER(double, &node.totals, FIGURES[j].offset) = json_to_quantity(value);
        }
        node.totals.marks = json_integer_value(json_object_get(line, "marks"));
        node.how = MIN((unsigned)json_integer_value(json_object_get(line, "how")), BY_DEFAULT);
        node.covers = units_label("%s", json_string_value(json_object_get(line, "covers")) ?: "");
    }
    return node;
}

static bool listen_to(void *agents, G_GNUC_UNUSED const Sampling *sampling)
{
    agents_listen(agents);
    return true;
}

Run *node_runs_measure(Agents *agents, SensorSet *sensors, const RunSpec *spec, GError **error)
{
    RunSpec listening = *spec;
    listening.observe = listen_to;
    listening.data = agents;
    agents_begin(agents);
    Run *run = run_measure(sensors, &listening, error);
    g_autoptr(json_t) said = agents_end(agents);
    for (guint i = 0; run && i < agents->all->len; i++) {
        NodeRun node = read_node(agents_node(agents, i), json_array_get(said, i));
        g_array_append_val(run->nodes, node);
    }
    return run;
}

static void say_result(const Gpus *gpus, const Run *run, const Usage *usage, bool is_final)
{
    const SensorSet *sensors = usage->sensors;
    for (guint i = 0; i < sensors->gpus->len; i++) {
        if (!usage->gpus[i].used)
            continue;
        json_t *gpu = status_view_identity(sensors->gpus->pdata[i]);
        json_put(gpu, "energy_j", run->gpus[i].energy.joules);
        json_put(gpu, "gpu_util_pct", spread_mean(&run->gpus[i].util_pct));
        json_put(gpu, "mem_peak_mib", spread_max(&run->gpus[i].mem_used_mib));
        agents_say(json_pack("{so}", "gpu", gpu));
    }
    node_records_say(gpus, run, usage, is_final);
    Totals totals = totals_of(run, usage);
    json_t *line =
        json_pack("{sb si si ss}", is_final ? "done" : "interim", true, "marks", totals.marks,
                  "how", usage->how, "covers", totals_coverage(run, usage).text);
    for (size_t i = 0; i < G_N_ELEMENTS(FIGURES); i++)
        json_put(line, FIGURES[i].key, G_STRUCT_MEMBER(double, &totals, FIGURES[i].offset));
    agents_say(line);
}

static bool say_interim(void *data, const Sampling *sampling)
{
    Serving *serving = data;
    double now_s = clock_now_s();
    if (!serving->warned && signals_stop_was_asked()) {
        serving->warned = true;
        serving->since_s = serving->due_s = now_s;
    }
    /* To wait for a reader would leave a gap in the samples. */
    if (now_s < serving->due_s || !io_is_ready(STDOUT_FILENO))
        return true;
    serving->due_s = now_s + CLAMP(INTERIM_SHARE * (now_s - serving->since_s), SHORTEST_INTERIM_S,
                                   LONGEST_INTERIM_S);
    /* What half a run suggests about the job's GPUs is not kept. */
    Usage usage;
    usage_init(&usage, sampling->sensors);
    for (guint i = 0; i < sampling->sensors->gpus->len; i++)
        usage.gpus[i] = serving->usage.gpus[i];
    g_autoptr(Run) run = run_so_far(sampling);
    usage_add(&usage, run);
    say_result(serving->gpus, run, &usage, false);
    usage_clear(&usage);
    return true;
}

bool node_runs_serve(const Gpus *gpus, SensorSet *sensors, Notify notify, GError **error)
{
    /* With none allocated here, only the job's own processes can show that a GPU is the job's. */
    if (!g_getenv("SLURM_STEP_GPUS"))
        g_ptr_array_set_size(sensors->visible, 0);
    sensor_set_follow_slurm_job(sensors, allocation_job());
    Serving serving = {.gpus = gpus};
    usage_init(&serving.usage, sensors);
    RunSpec spec = {.job = {(char *[]){STEP_WAIT_COMMAND, NULL}, STDIN_FILENO, STDOUT_FILENO,
                            STDERR_FILENO, .notify = notify},
                    .observe = say_interim,
                    .data = &serving};
    for (bool whole = true; whole && agents_await_turn();) {
        serving.since_s = clock_now_s();
        serving.due_s = serving.since_s + SHORTEST_INTERIM_S;
        g_autoptr(Run) run = run_measure(sensors, &spec, error);
        if (!run)
            break;
        /* If the wait was ended by a signal, it covers less than the job. */
        whole = run->outcome.status == 0;
        usage_add(&serving.usage, run);
        say_result(gpus, run, &serving.usage, whole);
    }
    usage_clear(&serving.usage);
    return !*error;
}
