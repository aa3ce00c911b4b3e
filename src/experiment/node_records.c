#include "experiment/node_records.h"

#include "slurm/agents.h"

/* Rounded, so that it fits one line. */
static void say_trace(const Trace *trace)
{
    json_t *watts = json_array();
    for (unsigned i = 0; i < trace->length; i++) {
        double tenths = round(10 * (double)trace->mean_w[i]);
        json_array_append_new(watts, isfinite(tenths) ? json_real(tenths / 10) : json_null());
    }
    agents_say(json_pack("{so}", "trace_w", watts));
}

void node_records_say(const Gpus *gpus, const Run *run, const Usage *usage, bool is_final)
{
    for (guint i = 0; i < usage->sensors->gpus->len; i++) {
        const Gpu *gpu = usage->sensors->gpus->pdata[i];
        const GpuRun *seen = &run->gpus[i];
        bool used = usage->gpus[i].used;
        if (!used && !usage->gpus[i].visible)
            continue;
        json_t *record =
            json_pack("{so so so so sb}", "uuid", json_text(gpu_id(gpu)), "name",
                      json_text(gpu_name(gpu)), "driver", json_text(gpus_driver_of(gpus, gpu)),
                      "source", json_text(energy_source_name(seen->energy.source)), "used", used);
        json_put(record, "energy_j", seen->energy.joules);
        json_put(record, "clock_mhz", spread_mean(&seen->clock_mhz));
        json_put(record, "util_pct", spread_mean(&seen->util_pct));
        json_put(record, "mem_peak_mib", spread_max(&seen->mem_used_mib));
        json_put(record, "step_s", seen->trace.step_s);
        agents_say(json_pack("{so}", "record", record));
        if (used && is_final)
            say_trace(&seen->trace);
    }
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static GpuRunRecord read_use(const json_t *record, const json_t *trace, GPtrArray *traces)
{
    float *watts = g_new(float, json_array_size(trace));
    g_ptr_array_add(traces, watts);
    for (size_t i = 0; i < json_array_size(trace); i++)
        watts[i] = (float)json_to_quantity(json_array_get(trace, i));
    return (GpuRunRecord){
        .uuid = text_at(record, "uuid"),
        .energy_source = text_at(record, "source"),
        .energy_j = json_to_quantity(json_object_get(record, "energy_j")),
        .clock_mhz = json_to_quantity(json_object_get(record, "clock_mhz")),
        .util_pct = json_to_quantity(json_object_get(record, "util_pct")),
        .mem_peak_mib = json_to_quantity(json_object_get(record, "mem_peak_mib")),
        .power_w = watts,
        .power_count = json_array_size(trace),
        .power_step_s = json_to_quantity(json_object_get(record, "step_s")),
    };
}

void node_records_read(const Run *run, GArray *seen, GArray *used, GPtrArray *traces)
{
    for (guint node = 0; node < run->nodes->len; node++) {
        const json_t *report = g_array_index(run->nodes, NodeRun, node).report;
        bool is_counted = known(totals_of_node(run, node).gpu_j);
        for (size_t i = 0; i < json_array_size(report); i++) {
            const json_t *record = json_object_get(json_array_get(report, i), "record");
            if (!record)
                continue;
            GpuRecord gpu = {text_at(record, "uuid"), text_at(record, "name"),
                             text_at(record, "driver")};
            g_array_append_val(seen, gpu);
            if (!is_counted || !json_is_true(json_object_get(record, "used")))
                continue;
            GpuRunRecord use =
                read_use(record, json_object_get(json_array_get(report, i + 1), "trace_w"), traces);
            g_array_append_val(used, use);
        }
    }
}
