#include "slurm/agents.h"

#include "base/clock.h"
#include "slurm/allocation.h"

#include <string.h>
#include <unistd.h>

/* For the first answer, which waits for srun and a driver; then for each further one. */
static const double FIRST_WITHIN_S = 90, NEXT_WITHIN_S = 20, RESULT_WITHIN_S = 10;

Agents *agents_start(char **options, Notify notify, GError **error)
{
    g_auto(GStrv) nodes = allocation_nodes(error);
    g_autofree char *self = nodes ? g_file_read_link("/proc/self/exe", error) : NULL;
    if (!self)
        return NULL;
    guint count = g_strv_length(nodes);
    Label node_count = units_label("--nodes=%u", count),
          task_count = units_label("--ntasks=%u", count);
    char *srun[] = {node_count.text,
                    task_count.text,
                    "--ntasks-per-node=1",
                    "--job-name=gpugauge",
                    self,
                    "node-agent",
                    NULL};
    Step *step = step_start(srun, options, NULL, error);
    if (!step)
        return NULL;
    Agents *agents = g_new(Agents, 1);
    *agents = (Agents){g_steal_pointer(&nodes), g_new(bool, count), step, notify};
    memset(agents->answering, true, count * sizeof(bool));
    return agents;
}

void agents_free(Agents *agents)
{
    step_free(agents->step);
    g_strfreev(agents->nodes);
    g_free(agents->answering);
    g_free(agents);
}

static int place_of(const Agents *agents, const char *node)
{
    for (int i = 0; node && agents->nodes[i]; i++)
        if (g_str_equal(agents->nodes[i], node))
            return agents->answering[i] ? i : -1;
    return -1;
}

/* Reads until each node has said "ready", or with `said` has printed its "done". */
static void gather(Agents *agents, json_t *said, double first_within_s, double next_within_s)
{
    guint count = g_strv_length(agents->nodes), left = 0;
    g_autofree bool *finished = g_new0(bool, count);
    for (guint i = 0; i < count; i++)
        left += agents->answering[i];
    for (double until_s = clock_now_s() + first_within_s; left > 0;
         until_s = clock_now_s() + next_within_s) {
        g_autofree char *line = step_read_line(agents->step, until_s);
        if (!line)
            break;
        g_autoptr(json_t) object = json_loads(line, 0, NULL);
        const char *ready = g_str_has_prefix(line, "ready ") ? line + strlen("ready ") : NULL;
        int place =
            place_of(agents, said ? json_string_value(json_object_get(object, "node")) : ready);
        if (place < 0 || finished[place])
            continue;
        json_array_append(json_array_get(said, place), object);
        finished[place] = !said || json_object_get(object, "done");
        left -= finished[place];
    }
    for (guint i = 0; i < count; i++) {
        if (finished[i] || !agents->answering[i])
            continue;
        agents->answering[i] = false;
        json_array_clear(json_array_get(said, i));
        agents->notify("node %s does not answer, so it is not measured", agents->nodes[i]);
    }
}

void agents_begin(Agents *agents)
{
    step_send(agents->step, "\n");
    gather(agents, NULL, FIRST_WITHIN_S, NEXT_WITHIN_S);
}

json_t *agents_end(Agents *agents)
{
    step_send(agents->step, "\n");
    json_t *said = json_array();
    for (char **node = agents->nodes; *node; node++)
        json_array_append_new(said, json_array());
    gather(agents, said, RESULT_WITHIN_S, RESULT_WITHIN_S);
    return said;
}

/* One byte at a time, since the command that it watches reads the next line. */
bool agents_await_turn(void)
{
    char byte;
    return read(STDIN_FILENO, &byte, 1) == 1;
}

/* srun keeps lines whole only up to a kilobyte, which is why there are several. */
void agents_say(json_t *object)
{
    json_object_set_new(object, "node", json_text(g_getenv("SLURMD_NODENAME")));
    json_dumpf(object, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(object);
    putchar('\n');
    fflush(stdout);
}
