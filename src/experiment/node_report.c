#include "experiment/node_report.h"

#include "slurm/agents.h"

static const JsonField TOTALS_FIELDS[] = {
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

static const JsonField GPU_FIELDS[] = {
    {"energy_j", offsetof(GpuRun, energy.joules)}, {"mean_w", offsetof(GpuRun, energy.mean_w)},
    {"working_w", offsetof(GpuRun, working_w)},    {"before_w", offsetof(GpuRun, before_w)},
    {"step_s", offsetof(GpuRun, trace.step_s)},    {NULL, 0},
};

static json_t *gpu_to_json(const GpuRun *gpu, bool used)
{
    json_t *object = gpu_identity_to_json(&gpu->identity);
    json_put(object, "source", gpu->energy.source);
    json_object_set_new(object, "used", json_boolean(used));
    json_put(object, "clock_mhz", spread_mean(&gpu->clock_mhz));
    json_put(object, "util_pct", spread_mean(&gpu->util_pct));
    json_put(object, "mem_peak_mib", spread_max(&gpu->mem_used_mib));
    return json_put_fields(object, GPU_FIELDS, gpu);
}

/* Rounded, so that it fits one line. */
static json_t *trace_to_json(const PowerTrace *trace)
{
    json_t *watts = json_array();
    for (unsigned i = 0; i < trace->length; i++)
        json_array_append_new(watts, json_quantity(round(10 * (double)trace->mean_w[i]) / 10));
    return watts;
}

static GpuRun gpu_from_json(const json_t *object, const json_t *watts)
{
    GpuRun gpu = {
        .identity = gpu_identity_from_json(object),
        .energy.source = json_integer_value(json_object_get(object, "source")) & ENERGY_MIXED,
        .trace.length = MIN(json_array_size(watts), TRACE_STEPS),
    };
    json_get_fields(object, GPU_FIELDS, &gpu);
    spread_add(&gpu.clock_mhz, json_to_quantity(json_object_get(object, "clock_mhz")));
    spread_add(&gpu.util_pct, json_to_quantity(json_object_get(object, "util_pct")));
    spread_add(&gpu.mem_used_mib, json_to_quantity(json_object_get(object, "mem_peak_mib")));
    for (unsigned i = 0; i < gpu.trace.length; i++)
        gpu.trace.mean_w[i] = (float)json_to_quantity(json_array_get(watts, i));
    return gpu;
}

const json_t *node_report_last(const json_t *said)
{
    const json_t *last = json_array_get(said, json_array_size(said) - 1);
    return json_object_get(last, "done") ? last : NULL;
}

NodeRun node_report_read(const char *name, const json_t *said)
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
        node.span_s = json_find_quantity(line, "span_s");
        json_get_fields(line, TOTALS_FIELDS, &node.totals);
        node.totals.marks = json_integer_value(json_object_get(line, "marks"));
        node.how = MIN((unsigned)json_integer_value(json_object_get(line, "how")), BY_DEFAULT);
        node.covers = units_label("%s", json_interned(line, "covers") ?: "");
        node.gpu_covers = units_label("%s", json_interned(line, "gpu_covers") ?: "");
    }
    node.lost = g_strdup(json_string_value(json_object_get(node_report_last(said), "lost")));
    return node;
}

/* Gives the energy that it takes off. */
static double trim_gpus(GArray *gpus, double surplus_s, double span_s)
{
    double all_j = 0;
    for (guint i = 0; i < gpus->len; i++) {
        GpuRun *gpu = &g_array_index(gpus, GpuRun, i);
        if (!known(gpu->energy.joules) || !known(gpu->energy.mean_w))
            continue;
        double joules = surplus_s * min_known(gpu->before_w, gpu->energy.mean_w);
        gpu->energy.joules -= joules;
        gpu->energy.mean_w = gpu->energy.joules / span_s;
        all_j += joules;
    }
    return all_j;
}

/* Outside the run, its GPUs are taken to have been idle, and the rest to have drawn its mean. */
static void trim(NodeRun *node, double span_s)
{
    Totals *totals = &node->totals;
    double surplus_s = node->span_s - span_s;
    trim_gpus(node->unused, surplus_s, span_s);
    double gpus_j = trim_gpus(node->used, surplus_s, span_s);
    double rest_j = surplus_s * (totals->total_w - max_known(totals->gpu_w, 0));
    /* A meter of the whole machine has the GPUs in it. */
    bool has_gpus = is_below(totals->total_j, totals->host_j + totals->gpu_j / 2);
    totals->gpu_j -= gpus_j;
    totals->host_j -= rest_j + (has_gpus ? gpus_j : 0);
    totals->total_j -= rest_j + gpus_j;
    totals->gpu_w = totals->gpu_j / span_s;
    totals->host_w = totals->host_j / span_s;
    totals->total_w = totals->total_j / span_s;
}

static void scale(NodeRun *node, double share)
{
    for (const JsonField *field = TOTALS_FIELDS; field->key; field++)
        if (g_str_has_suffix(field->key, "_j"))
            G_STRUCT_MEMBER(double, &node->totals, field->offset) *= share;
    for (GArray **list = (GArray *[]){node->used, node->unused, NULL}; *list; list++)
        for (guint i = 0; i < (*list)->len; i++)
            g_array_index(*list, GpuRun, i).energy.joules *= share;
}

void node_report_fit(NodeRun *node, const Run *run)
{
    double span_s = run->outcome.ended_s - run->outcome.started_s;
    if (node->answered && !node->interrupted && !(node->totals.marks & MARK_PARTIAL) &&
        is_above(node->span_s, span_s))
        trim(node, span_s);
    if (run->executions > 1)
        scale(node, run->time_s / span_s);
}

json_t *node_report_say(const Run *run, const Usage *usage, bool is_final)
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
    json_put(line, "span_s", run->time_s);
    return json_put_fields(line, TOTALS_FIELDS, &totals);
}
