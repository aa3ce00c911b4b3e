#include "experiment/node_runs.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/signals.h"
#include "slurm/allocation.h"

#include <unistd.h>

/* Interim reports thin out as a run goes on, since the controller hears every node's. */
static const double INTERIM_SHARE = 0.01, SHORTEST_INTERIM_S = 0.25, LONGEST_INTERIM_S = 30;

typedef struct {
    Usage usage;
    double since_s, due_s;
    bool warned; /* a signal has come, which Slurm may follow with KILL */
} Serving;

/* The numbers of a record, as they travel from a node. */
typedef struct {
    const char *key;
    size_t offset;
} Field;

static const Field TOTALS_FIELDS[] = {
    {"gpu_j", offsetof(Totals, gpu_j)},
    {"host_j", offsetof(Totals, host_j)},
    {"total_j", offsetof(Totals, total_j)},
    {"gpu_w", offsetof(Totals, gpu_w)},
    {"host_w", offsetof(Totals, host_w)},
    {"total_w", offsetof(Totals, total_w)},
    {"clock_mhz", offsetof(Totals, clock_mhz)},
    {"error_j", offsetof(Totals, error_j)},
    {"gpu_error_j", offsetof(Totals, gpu_error_j)},
    {"host_error_j", offsetof(Totals, host_error_j)},
    {NULL, 0},
};

static const Field GPU_FIELDS[] = {
    {"energy_j", offsetof(GpuRun, energy.joules)},
    {"step_s", offsetof(GpuRun, trace.step_s)},
    {NULL, 0},
};

static json_t *put_fields(json_t *object, const Field *field, const void *record)
{
    for (; field->key; field++)
        json_put(object, field->key, G_STRUCT_MEMBER(double, record, field->offset));
    return object;
}

static void get_fields(const json_t *object, const Field *field, void *record)
{
    for (; field->key; field++)
        G_STRUCT_MEMBER(double, record, field->offset) =
            json_to_quantity(json_object_get(object, field->key));
}

static json_t *gpu_to_json(const GpuRun *gpu, bool used)
{
    const GpuIdentity *identity = &gpu->identity;
    json_t *object =
        json_pack("{si so so so si sb}", "index", identity->index, "uuid",
                  json_text(identity->uuid), "name", json_text(identity->name), "driver",
                  json_text(identity->driver), "source", gpu->energy.source, "used", used);
    json_put(object, "clock_mhz", spread_mean(&gpu->clock_mhz));
    json_put(object, "util_pct", spread_mean(&gpu->util_pct));
    json_put(object, "mem_peak_mib", spread_max(&gpu->mem_used_mib));
    return put_fields(object, GPU_FIELDS, gpu);
}

/* Rounded, so that it fits one line. */
static json_t *trace_to_json(const PowerTrace *trace)
{
    json_t *watts = json_array();
    for (unsigned i = 0; i < trace->length; i++)
        json_array_append_new(watts, json_quantity(round(10 * (double)trace->mean_w[i]) / 10));
    return watts;
}

static const char *text_at(const json_t *object, const char *key)
{
    return g_intern_string(json_string_value(json_object_get(object, key)));
}

static GpuRun gpu_from_json(const json_t *object, const json_t *watts)
{
    GpuRun gpu = {
        .identity = {(int)json_integer_value(json_object_get(object, "index")),
                     text_at(object, "uuid"), text_at(object, "name"), text_at(object, "driver")},
        .energy.source = json_integer_value(json_object_get(object, "source")) & ENERGY_MIXED,
        .trace.length = MIN(json_array_size(watts), TRACE_STEPS),
    };
    get_fields(object, GPU_FIELDS, &gpu);
    spread_add(&gpu.clock_mhz, json_to_quantity(json_object_get(object, "clock_mhz")));
    spread_add(&gpu.util_pct, json_to_quantity(json_object_get(object, "util_pct")));
    spread_add(&gpu.mem_used_mib, json_to_quantity(json_object_get(object, "mem_peak_mib")));
    for (unsigned i = 0; i < gpu.trace.length; i++)
        gpu.trace.mean_w[i] = (float)json_to_quantity(json_array_get(watts, i));
    return gpu;
}

static NodeRun read_node(const char *name, const json_t *said)
{
    NodeRun node = {.name = g_strdup(name),
                    .totals = TOTALS_UNKNOWN,
                    .how = BY_DEFAULT,
                    .used = g_array_new(FALSE, FALSE, sizeof(GpuRun)),
                    .unused = g_array_new(FALSE, FALSE, sizeof(GpuRun))};
    for (size_t i = 0; i < json_array_size(said); i++) {
        const json_t *line = json_array_get(said, i), *object = json_object_get(line, "gpu");
        if (object) {
            GpuRun gpu =
                gpu_from_json(object, json_object_get(json_array_get(said, i + 1), "trace_w"));
            g_array_append_val(
                json_is_true(json_object_get(object, "used")) ? node.used : node.unused, gpu);
        }
        node.interrupted = json_object_get(line, "interim");
        if (!json_object_get(line, "done") && !node.interrupted)
            continue;
        node.answered = true;
        get_fields(line, TOTALS_FIELDS, &node.totals);
        node.totals.marks = json_integer_value(json_object_get(line, "marks"));
        node.how = MIN((unsigned)json_integer_value(json_object_get(line, "how")), BY_DEFAULT);
        node.covers = units_label("%s", text_at(line, "covers") ?: "");
        node.gpu_covers = units_label("%s", text_at(line, "gpu_covers") ?: "");
    }
    return node;
}

typedef struct {
    Agents *agents;
    const RunSpec *spec;
} Listening;

static bool listen_to(void *data, const Accumulator *so_far)
{
    const Listening *listening = data;
    agents_listen(listening->agents);
    return !listening->spec->observe || listening->spec->observe(listening->spec->data, so_far);
}

Run *node_runs_measure(Agents *agents, SensorSet *sensors, const RunSpec *spec, GError **error)
{
    RunSpec listening = *spec;
    listening.observe = listen_to;
    listening.data = &(Listening){agents, spec};
    agents_begin(agents);
    Run *run = run_measure(sensors, &listening, error);
    g_autoptr(json_t) said = agents_end(agents);
    for (guint i = 0; run && i < agents->all->len; i++) {
        NodeRun node = read_node(agents_node(agents, i), json_array_get(said, i));
        g_array_append_val(run->nodes, node);
        /* Without this node's host, the total is of the same parts only if it has no other's. */
        if (run_is_whole(run) && !node.interrupted && node.totals.marks & MARK_METER_REJECTED &&
            !known(node.totals.host_j))
            host_choice_drop(&sensors->host);
    }
    return run;
}

static void say_result(const Run *run, const Usage *usage, bool is_final)
{
    for (guint i = 0; i < usage->sensors->gpus->len; i++) {
        bool used = usage->gpus[i].used;
        GpuRun gpu = usage_gpu_run(usage, run, i);
        if (used || usage->gpus[i].visible)
            agents_say(json_pack("{so}", "gpu", gpu_to_json(&gpu, used)));
        if (used && is_final)
            agents_say(json_pack("{so}", "trace_w", trace_to_json(&gpu.trace)));
    }
    Totals totals = totals_of(run, usage);
    json_t *line =
        json_pack("{sb si si ss ss}", is_final ? "done" : "interim", true, "marks", totals.marks,
                  "how", usage->how, "covers", totals_coverage(run, usage).text, "gpu_covers",
                  known(totals.gpu_j) ? totals_coverage_with(usage, METERS_NONE).text : "");
    agents_say(put_fields(line, TOTALS_FIELDS, &totals));
}

static bool say_interim(void *data, const Accumulator *so_far)
{
    Serving *serving = data;
    double now_s = clock_now_s();
    if (!serving->warned && signals_stop_was_asked()) {
        serving->warned = true;
        serving->since_s = serving->due_s = now_s;
    }
    if (now_s < serving->due_s || !io_is_ready(STDOUT_FILENO))
        return true;
    serving->due_s = now_s + CLAMP(INTERIM_SHARE * (now_s - serving->since_s), SHORTEST_INTERIM_S,
                                   LONGEST_INTERIM_S);
    /* What half a run suggests about the job's GPUs is not kept. */
    Usage usage;
    usage_init(&usage, so_far->sensors);
    for (guint i = 0; i < so_far->sensors->gpus->len; i++)
        usage.gpus[i] = serving->usage.gpus[i];
    g_autoptr(Run) run = run_so_far(so_far);
    usage_add(&usage, run);
    say_result(run, &usage, false);
    usage_clear(&usage);
    return true;
}

bool node_runs_serve(SensorSet *sensors, GError **error)
{
    /* With none allocated here, only the job's own processes can show that a GPU is the job's. */
    if (!g_getenv("SLURM_STEP_GPUS"))
        g_ptr_array_set_size(sensors->visible, 0);
    owners_follow_slurm_job(sensors->owners, allocation_job());
    Serving serving = {0};
    usage_init(&serving.usage, sensors);
    g_autofree char *ready = agents_ready_line();
    g_autoptr(Target) job = target_for_slurm_job(ready);
    RunSpec spec = {.target = job, .observe = say_interim, .data = &serving};
    while (agents_await_turn()) {
        serving.since_s = clock_now_s();
        serving.due_s = serving.since_s + SHORTEST_INTERIM_S;
        g_autoptr(Run) run = run_measure(sensors, &spec, error);
        if (!run)
            break;
        usage_add(&serving.usage, run);
        say_result(run, &serving.usage, true);
    }
    usage_clear(&serving.usage);
    return !*error;
}
