#include "slurm/agents.h"

#include "base/clock.h"
#include "base/signals.h"
#include "slurm/allocation.h"

#include <string.h>
#include <unistd.h>

/* For the first answer, which waits for srun and a driver; then for each further one. */
static const double FIRST_WITHIN_S = 90, NEXT_WITHIN_S = 60, RESULT_WITHIN_S = 10;

/* A report has under 2 KiB for each GPU. */
enum { REPORT_LIMIT_MIB = 1 };

static const char ROLL_CALL[] = "?\n";

#define AGENT(agents, i) (&g_array_index((agents)->all, Agent, i))

static bool start_group(Agents *agents, const StepGroup *group, bool is_whole_job, char *self,
                        const char *command, char **options, GError **error)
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
    *end = (char *)command;
    Step *step = step_start(srun, options, NULL, error);
    if (!step)
        return false;
    g_ptr_array_add(agents->steps, step);
    for (guint i = 0; i < count; i++) {
        Agent agent = {g_strdup(group->nodes[i]), step, true, .report = json_array(),
                       .coming = json_array()};
        g_array_append_val(agents->all, agent);
    }
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const Agent *)a)->name, ((const Agent *)b)->name);
}

Agents *agents_start(const char *command, char **options, Notify notify, GError **error)
{
    g_autoptr(GArray) groups = allocation_groups(error);
    g_autofree char *self = groups ? g_file_read_link("/proc/self/exe", error) : NULL;
    if (!self)
        return NULL;
    g_autoptr(Agents) agents = g_new(Agents, 1);
    *agents = (Agents){g_array_new(FALSE, FALSE, sizeof(Agent)),
                       g_ptr_array_new_with_free_func((GDestroyNotify)step_free),
                       g_hash_table_new(g_str_hash, g_str_equal), notify};
    for (guint i = 0; i < groups->len; i++)
        if (!start_group(agents, &g_array_index(groups, StepGroup, i), groups->len == 1, self,
                         command, options, error))
            return NULL;
    g_array_sort(agents->all, by_name);
    for (guint i = 0; i < agents->all->len; i++)
        g_hash_table_insert(agents->by_name, AGENT(agents, i)->name, AGENT(agents, i));
    return g_steal_pointer(&agents);
}

void agents_free(Agents *agents)
{
    g_ptr_array_unref(agents->steps);
    for (guint i = 0; i < agents->all->len; i++) {
        g_free(AGENT(agents, i)->name);
        json_decref(AGENT(agents, i)->report);
        json_decref(AGENT(agents, i)->coming);
    }
    g_hash_table_unref(agents->by_name);
    g_array_unref(agents->all);
    g_free(agents);
}

const char *agents_node(const Agents *agents, guint index)
{
    return AGENT(agents, index)->name;
}

static char *next_line(const Agents *agents, Step *step, double until_s)
{
    g_autoptr(GError) error = NULL;
    char *line = step_read_line(step, until_s, &error);
    if (error)
        agents->notify("%s", error->message);
    return line;
}

/* Gives the agent whose line it is, unless that has failed. */
static Agent *hear(const Agents *agents, const char *line)
{
    g_autoptr(json_t) object = json_loads(line, 0, NULL);
    bool ready = g_str_has_prefix(line, "ready ");
    const char *node =
        ready ? line + strlen("ready ") : json_string_value(json_object_get(object, "node"));
    Agent *agent = node ? g_hash_table_lookup(agents->by_name, node) : NULL;
    if (!agent || !agent->answering)
        return NULL;
    agent->coming_bytes += object ? strlen(line) : 0;
    if (agent->coming_bytes > REPORT_LIMIT_MIB << 20) {
        agents->notify(
            "node %s sent a report larger than the limit of %d MiB, so it is measured no "
            "further; see whether it runs this version of gpugauge",
            agent->name, REPORT_LIMIT_MIB);
        agent->answering = false;
        json_array_clear(agent->coming);
        return NULL;
    }
    agent->ready |= ready;
    agent->done |= json_object_get(object, "done") != NULL;
    json_array_append(agent->coming, object);
    if (json_object_get(object, "done") || json_object_get(object, "interim")) {
        json_decref(agent->report);
        agent->report = agent->coming;
        agent->coming = json_array();
        agent->coming_bytes = 0;
    }
    return agent;
}

static bool is_awaited(const Agent *agent, bool at_end)
{
    return agent->answering && !(at_end ? agent->done : agent->ready);
}

static bool any_is_awaited(const Agents *agents, const Step *step, bool at_end, guint *first)
{
    while (*first < agents->all->len &&
           !(AGENT(agents, *first)->step == step && is_awaited(AGENT(agents, *first), at_end)))
        ++*first;
    return *first < agents->all->len;
}

/* Reads until each node of the step has said "ready", or at the end has printed its "done". */
static void gather(const Agents *agents, Step *step, bool at_end)
{
    double within_s = at_end ? RESULT_WITHIN_S : FIRST_WITHIN_S, until_s = clock_now_s() + within_s;
    for (guint first = 0; any_is_awaited(agents, step, at_end, &first);) {
        g_autofree char *line = next_line(agents, step, until_s);
        if (!line)
            break;
        /* Interim reports go on for as long as an agent does, so they earn no more time. */
        const Agent *agent = hear(agents, line);
        if (agent && (at_end ? agent->done : *line != '{'))
            until_s = clock_now_s() + MIN(within_s, NEXT_WITHIN_S);
    }
}

static bool take_turn(Agents *agents, const char *line, bool at_end)
{
    for (guint i = 0; i < agents->all->len; i++)
        AGENT(agents, i)->ready = false;
    for (guint i = 0; i < agents->steps->len; i++)
        step_send(agents->steps->pdata[i], line);
    for (guint i = 0; i < agents->steps->len; i++)
        gather(agents, agents->steps->pdata[i], at_end);
    bool any = false;
    for (guint i = 0; i < agents->all->len; i++) {
        Agent *agent = AGENT(agents, i);
        if (is_awaited(agent, at_end)) {
            agent->answering = false;
            agents->notify(json_array_size(agent->report)
                               ? "node %s was interrupted, so it is measured only up to then"
                               : "node %s does not answer, so it is not measured",
                           agent->name);
        }
        any |= agent->answering;
    }
    return any;
}

/* Without the roll call, a node would count as the job's the time that it waits for a slower one.
 */
bool agents_begin(Agents *agents)
{
    return take_turn(agents, ROLL_CALL, false) && take_turn(agents, "\n", false);
}

void agents_listen(Agents *agents)
{
    for (guint i = 0; i < agents->steps->len; i++)
        for (char *line; (line = next_line(agents, agents->steps->pdata[i], 0)); g_free(line))
            hear(agents, line);
}

json_t *agents_end(Agents *agents)
{
    take_turn(agents, "\n", true);
    json_t *said = json_array();
    for (guint i = 0; i < agents->all->len; i++) {
        json_array_append_new(said, AGENT(agents, i)->report);
        AGENT(agents, i)->report = json_array();
        AGENT(agents, i)->done = false;
    }
    return said;
}

char *agents_ready_line(void)
{
    return g_strdup_printf("ready %s\n", g_getenv("SLURMD_NODENAME") ?: "");
}

/* One byte at a time, since the next line is for the job's target to read. */
bool agents_await_turn(void)
{
    signals_capture();
    for (char byte, before = 0; read(STDIN_FILENO, &byte, 1) == 1; before = byte) {
        if (byte == '\n' && before != *ROLL_CALL)
            return true;
        if (byte == '\n') {
            g_autofree char *ready = agents_ready_line();
            fputs(ready, stdout);
            fflush(stdout);
        }
    }
    return false;
}

/* srun keeps lines whole only up to a kilobyte, which is why there are several. */
void agents_say(json_t *object)
{
    json_put_text(object, "node", g_getenv("SLURMD_NODENAME"));
    json_dumpf(object, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(object);
    putchar('\n');
    fflush(stdout);
}
