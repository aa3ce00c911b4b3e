/* The nodes of a run over a whole allocation. */
#include "render/table.h"
#include "results/run_view.h"
#include "results/stats_view.h"

static const NodeRun *node_of(const Series *series, guint run, guint node)
{
    return &g_array_index(((const Run *)series->runs->pdata[run])->nodes, NodeRun, node);
}

static guint node_count(const Series *series)
{
    return ((const Run *)series->runs->pdata[0])->nodes->len;
}

static Estimate estimate_of(const Series *series, guint node, size_t offset)
{
    g_autofree double *values = g_new(double, series->counted);
    for (guint i = 0; i < series->counted; i++) {
        Totals totals = totals_of_node(series->runs->pdata[i], &series->usage, node);
        values[i] = G_STRUCT_MEMBER(double, &totals, offset);
    }
    return stats_estimate(values, series->counted);
}

static bool has_failed(const Series *series, guint node)
{
    return !node_of(series, series->counted - 1, node)->answered;
}

static bool was_interrupted(const Series *series, guint node)
{
    return node_of(series, series->counted - 1, node)->interrupted;
}

static void add_gpus(json_t *gpus, const GArray *list)
{
    for (guint i = 0; i < list->len; i++) {
        const GpuRun *gpu = &g_array_index(list, GpuRun, i);
        json_t *object =
            json_pack("{si so so}", "index", gpu->identity.index, "uuid",
                      json_text(gpu->identity.uuid), "name", json_text(gpu->identity.name));
        json_put(object, "energy_j", gpu->energy.joules);
        json_put(object, "gpu_util_pct", spread_mean(&gpu->util_pct));
        json_put(object, "mem_peak_mib", spread_max(&gpu->mem_used_mib));
        json_array_append_new(gpus, object);
    }
}

/* Those that the job used, or those that it was given and left idle. */
static json_t *gpus_of(const Series *series, guint node, bool used)
{
    const NodeRun *first = node_of(series, 0, node);
    json_t *gpus = json_array();
    if (node_has_job(series->runs->pdata[0], node) == used)
        add_gpus(gpus, first->used);
    if (!used)
        add_gpus(gpus, first->unused);
    return gpus;
}

static void print_idle_gpus(const Series *series, FILE *out)
{
    static const Column COLUMNS[] = {{"GPUS", COLUMN_RIGHT},
                                     {"NODE", COLUMN_LEFT},
                                     {"NAME", COLUMN_LEFT},
                                     {"ENERGY", COLUMN_RIGHT}};
    g_autoptr(Table) table = table_new(COLUMNS, G_N_ELEMENTS(COLUMNS));
    bool any = false;
    for (guint node = 0; node < node_count(series); node++) {
        g_autoptr(json_t) gpus = gpus_of(series, node, false);
        g_autoptr(GString) indices = g_string_new("");
        double joules = NAN;
        for (size_t i = 0; i < json_array_size(gpus); i++) {
            const json_t *gpu = json_array_get(gpus, i);
            g_string_append_printf(indices, "%s%g", i ? "," : "", json_find_quantity(gpu, "index"));
            joules = sum_known(joules, json_find_quantity(gpu, "energy_j"));
        }
        if (indices->len == 0)
            continue;
        table_add(table, "%s", indices->str);
        table_add(table, "%s", node_of(series, 0, node)->name);
        table_add(table, "%s",
                  json_string_value(json_find(json_array_get(gpus, 0), "name")) ?: "-");
        table_add_label(table, units_energy(joules));
        any = true;
    }
    if (!any)
        return;
    fputs("\nAllocated and not used, and not in the total:\n", out);
    table_print(table, out);
}

void run_view_print_nodes(const Series *series, FILE *out)
{
    static const Column COLUMNS[] = {
        {"NODE", COLUMN_LEFT},        {"GPUS", COLUMN_LEFT},
        {"GPU ENERGY", COLUMN_RIGHT}, {"HOST ENERGY", COLUMN_RIGHT | COLUMN_OPTIONAL},
        {"POWER", COLUMN_RIGHT},      {"CLOCK", COLUMN_RIGHT | COLUMN_OPTIONAL},
        {"STATE", COLUMN_OPTIONAL},
    };
    if (node_count(series) == 0)
        return;
    g_autoptr(Table) table = table_new(COLUMNS, G_N_ELEMENTS(COLUMNS));
    for (guint node = 0; node < node_count(series); node++) {
        g_autoptr(json_t) gpus = gpus_of(series, node, true);
        const char *model = json_string_value(json_object_get(json_array_get(gpus, 0), "name"));
        table_add(table, "%s", node_of(series, 0, node)->name);
        table_add(table, "%s",
                  model ? units_label("%zu x %s", json_array_size(gpus), model).text : "-");
        table_add_label(table,
                        units_energy(estimate_of(series, node, offsetof(Totals, gpu_j)).mean));
        table_add_label(table,
                        units_energy(estimate_of(series, node, offsetof(Totals, host_j)).mean));
        table_add_label(
            table, units_fixed(estimate_of(series, node, offsetof(Totals, total_w)).mean, 1, "W"));
        table_add_label(
            table,
            units_fixed(estimate_of(series, node, offsetof(Totals, clock_mhz)).mean, 0, "MHz"));
        table_add(table, "%s",
                  has_failed(series, node)        ? "failed"
                  : was_interrupted(series, node) ? "interrupted"
                                                  : "");
        table_style(table, STYLE_BAD);
    }
    bool unsure = totals_attribution(series->runs->pdata[0], &series->usage) == BY_DEFAULT &&
                  known(totals_of(series->runs->pdata[0], &series->usage).gpu_j);
    fputs(
        unsure
            ? "\nCannot tell which GPUs the job used, so all that it was allocated are totalled:\n"
            : "\n",
        out);
    table_print(table, out);
    print_idle_gpus(series, out);
}

json_t *run_view_nodes_json(const Series *series)
{
    json_t *nodes = json_array();
    for (guint node = 0; node < node_count(series); node++)
        json_array_append_new(
            nodes,
            json_pack("{so sb sb so so so so so}", "name",
                      json_text(node_of(series, 0, node)->name), "failed", has_failed(series, node),
                      "interrupted", was_interrupted(series, node), "gpu_energy_j",
                      stats_view_estimate(estimate_of(series, node, offsetof(Totals, gpu_j))),
                      "host_energy_j",
                      stats_view_estimate(estimate_of(series, node, offsetof(Totals, host_j))),
                      "total_energy_j",
                      stats_view_estimate(estimate_of(series, node, offsetof(Totals, total_j))),
                      "gpus", gpus_of(series, node, true), "other_gpus",
                      gpus_of(series, node, false)));
    return nodes;
}
