#include "slurm/agents.h"

#include "base/clock.h"
#include "base/signals.h"
#include "slurm/allocation.h"

#include <string.h>
#include <unistd.h>

/* For the first answer, which waits for srun and a driver; then for each further one. */
static const double FIRST_WITHIN_S = 90, NEXT_WITHIN_S = 20, RESULT_WITHIN_S = 10;

static const char ROLL_CALL[] = "?\n";

#define AGENT(agents, i) (&g_array_index((agents)->all, Agent, i))

static bool start_group(Agents *agents, const NodeGroup *group, bool is_whole_job, char *self,
                        char **options, GError **error)
{
    guint count = g_strv_length(group->nodes);
    Label nodes = units_label("--nodes=%u", count), tasks = units_label("--ntasks=%u", count);
    /* Over several nodes, --gpus may give one of them fewer than the job has there. */
    Label gpus = units_label(count == 1 ? "--gpus=%g" : "--gres=gpu:%g", group->gpus);
    Label component = units_label("--het-group=%g", group->component);
    g_autofree char *names = g_strjoinv(",", group->nodes),
                    *list = g_strconcat("--nodelist=", names, NULL);
    char *srun[10] = {list, nodes.text, tasks.text, "--ntasks-per-node=1", "--job-name=gpugauge"},
         **end = srun + g_strv_length(srun);
    if (group->gpus > 0 || (group->gpus == 0 && !is_whole_job))
        *end++ = group->gpus > 0 ? gpus.text : "--gres=none";
    if (known(group->component))
        *end++ = component.text;
    *end++ = self;
    *end = "node-agent";
    Step *step = step_start(srun, options, NULL, error);
    if (!step)
        return false;
    g_ptr_array_add(agents->steps, step);
    for (guint i = 0; i < count; i++) {
        Agent agent = {g_strdup(group->nodes[i]), step, true};
        g_array_append_val(agents->all, agent);
    }
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const Agent *)a)->name, ((const Agent *)b)->name);
}

Agents *agents_start(char **options, Notify notify, GError **error)
{
    g_autoptr(GArray) groups = allocation_groups(error);
    g_autofree char *self = groups ? g_file_read_link("/proc/self/exe", error) : NULL;
    if (!self)
        return NULL;
    g_autoptr(Agents) agents = g_new(Agents, 1);
    *agents = (Agents){g_array_new(FALSE, FALSE, sizeof(Agent)),
                       g_ptr_array_new_with_free_func((GDestroyNotify)step_free), notify};
    for (guint i = 0; i < groups->len; i++)
        if (!start_group(agents, &g_array_index(groups, NodeGroup, i), groups->len == 1, self,
                         options, error))
            return NULL;
    g_array_sort(agents->all, by_name);
    return g_steal_pointer(&agents);
}

void agents_free(Agents *agents)
{
    g_ptr_array_unref(agents->steps);
    for (guint i = 0; i < agents->all->len; i++)
        g_free(AGENT(agents, i)->name);
    g_array_unref(agents->all);
    g_free(agents);
}

const char *agents_node(const Agents *agents, guint index)
{
    return AGENT(agents, index)->name;
}

static int place_of(const Agents *agents, const char *node)
{
    for (guint i = 0; node && i < agents->all->len; i++)
        if (g_str_equal(AGENT(agents, i)->name, node))
            return AGENT(agents, i)->answering ? (int)i : -1;
    return -1;
}

/* Reads until each node of the step has said "ready", or with `said` has printed its "done". */
static void gather(const Agents *agents, Step *step, json_t *said, bool *finished)
{
    guint left = 0;
    for (guint i = 0; i < agents->all->len; i++)
        left += AGENT(agents, i)->step == step && AGENT(agents, i)->answering;
    for (double within_s = said ? RESULT_WITHIN_S : FIRST_WITHIN_S; left > 0;) {
        g_autofree char *line = step_read_line(step, clock_now_s() + within_s);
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
        within_s = MIN(within_s, NEXT_WITHIN_S);
    }
}

static void take_turn(Agents *agents, const char *line, json_t *said)
{
    g_autofree bool *finished = g_new0(bool, agents->all->len);
    for (guint i = 0; i < agents->steps->len; i++)
        step_send(agents->steps->pdata[i], line);
    for (guint i = 0; i < agents->steps->len; i++)
        gather(agents, agents->steps->pdata[i], said, finished);
    for (guint i = 0; i < agents->all->len; i++) {
        if (finished[i] || !AGENT(agents, i)->answering)
            continue;
        AGENT(agents, i)->answering = false;
        json_array_clear(json_array_get(said, i));
        agents->notify("node %s does not answer, so it is not measured", AGENT(agents, i)->name);
    }
}

/* Without the roll call, a node would count as the job's the time that it waits for a slower one.
 */
void agents_begin(Agents *agents)
{
    take_turn(agents, ROLL_CALL, NULL);
    take_turn(agents, "\n", NULL);
}

json_t *agents_end(Agents *agents)
{
    json_t *said = json_array();
    for (guint i = 0; i < agents->all->len; i++)
        json_array_append_new(said, json_array());
    take_turn(agents, "\n", said);
    return said;
}

/* One byte at a time, since the command that it watches reads the next line. */
bool agents_await_turn(void)
{
    signals_capture();
    for (char byte, before = 0; read(STDIN_FILENO, &byte, 1) == 1; before = byte) {
        if (byte == '\n' && before != *ROLL_CALL)
            return true;
        if (byte == '\n') {
            printf("ready %s\n", g_getenv("SLURMD_NODENAME") ?: "");
            fflush(stdout);
        }
    }
    return false;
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
