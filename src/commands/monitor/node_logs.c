#include "commands/monitor/node_logs.h"

#include "base/clock.h"
#include "base/signals.h"
#include "device/domain.h"
#include "device/select.h"
#include "logs/log_writer.h"
#include "process/proc.h"
#include "render/style.h"
#include "slurm/agents.h"

#include <unistd.h>

static bool any_is_alive(const Agents *agents)
{
    for (guint i = 0; i < agents->steps->len; i++)
        if (step_is_alive(agents->steps->pdata[i]))
            return true;
    return false;
}

static int wait_for_end(const Agents *agents, double duration_s, const JobSpec *spec,
                        GError **error)
{
    if (spec) {
        g_autoptr(Job) job = job_start(spec, error);
        return job && job_wait(job, INFINITY) ? job_outcome(job).status : ERROR_FAILED;
    }
    double until_s = clock_now_s() + duration_s;
    while (clock_now_s() < until_s && any_is_alive(agents) &&
           !signals_ask_to_stop(signals_wait(until_s).number)) {
    }
    return 0;
}

int node_logs_run(const RecorderSpec *spec, const char *fields, const char *sysroot,
                  const JobSpec *job, json_t **result, GError **error)
{
    const char *path = spec->path;
    double duration_s = spec->duration_s;
    if (log_writer_is_stdout(path))
        return error_usage(error, "each node has a log of its own, so they cannot go to stdout; "
                                  "--local logs this node alone");
    signals_capture();
    Label duration = units_label("%.9g", isfinite(duration_s) ? duration_s : 0),
          interval = units_label("%.9g", spec->interval_s);
    char *options[] = {"--output",
                       (char *)path,
                       "--duration",
                       duration.text,
                       "--interval",
                       interval.text,
                       "--fields",
                       (char *)(fields ?: ""),
                       *sysroot ? "--sysroot" : NULL,
                       (char *)sysroot,
                       NULL};
    g_autoptr(Agents) agents = agents_start("log-agent", options, false, spec->notify, error);
    if (!agents)
        return ERROR_FAILED;
    if (!agents_begin(agents, NULL)) {
        error_set(error, ERROR_FAILED, "no node could start logging%s",
                  job ? ", so the command is not run" : "");
        return ERROR_FAILED;
    }
    spec->notify("logging on %u nodes, each to a file of its own", agents->all->len);
    int status = wait_for_end(agents, duration_s, job, error);
    g_autoptr(json_t) said = agents_end(agents);
    json_t *nodes = json_array();
    for (guint i = 0; i < agents->all->len; i++) {
        json_t *node = json_incref(json_array_get(json_array_get(said, i), 0));
        bool done = json_object_del(node, "done") == 0;
        json_object_set_new(node, "interrupted", json_boolean(!done));
        json_object_del(node, "interim");
        json_object_del(node, "node");
        json_put_text(node, "name", agents_node(agents, i));
        json_array_append_new(
            nodes, node ?: json_pack("{so sn}", "name", json_text(agents_node(agents, i)), "log"));
        status = status ?: done ? 0 : ERROR_FAILED;
    }
    *result = json_pack("{so}", "nodes", nodes);
    return status;
}

void node_logs_print(json_t *result, FILE *out)
{
    json_t *nodes = json_object_get(result, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        const char *name = json_string_value(json_object_get(node, "name")),
                   *log = json_string_value(json_object_get(node, "log"));
        if (log && json_is_true(json_object_get(node, "interrupted")))
            style_line(out, STYLE_WARN, "%s: interrupted; its samples up to then are in %s", name,
                       log);
        else if (log)
            style_line(out, STYLE_PLAIN, "%s: %" JSON_INTEGER_FORMAT " samples in %s", name,
                       json_integer_value(json_object_get(node, "samples")), log);
        else
            style_line(out, STYLE_BAD, "%s: failed, so its log is partial or missing", name);
    }
}

bool node_logs_serve(const Gpus *gpus, const RecorderSpec *spec, GError **error)
{
    g_autoptr(GPtrArray) visible = select_visible(gpus, environ);
    g_autoptr(GPtrArray) list = domain_complete(visible);
    g_autofree char *path = log_writer_variant(spec->path, process_host_name());
    RecorderSpec own = *spec;
    own.path = path;
    g_autoptr(Recorder) recorder = recorder_new(list, &own, error);
    g_autoptr(json_t) turn = recorder ? agents_await_request() : NULL;
    if (!turn)
        return !*error;
    agents_say(json_pack("{sb so sn}", "interim", true, "log", json_text(recorder_path(recorder)),
                         "samples"));
    g_autofree char *ready = agents_ready_line();
    g_autoptr(Target) job = target_for_slurm_job(ready);
    if (recorder_run(recorder, job, true, error) != 0 || *error)
        return !*error;
    agents_say(json_pack("{sb so sI}", "done", true, "log", json_text(recorder_path(recorder)),
                         "samples", (json_int_t)recorder_samples(recorder)));
    return true;
}
