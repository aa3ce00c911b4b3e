#include "slurm/agents.h"

#include "base/clock.h"
#include "base/signals.h"
#include "slurm/allocation.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* For the first answer, which waits for srun and a driver; then for each further one. */
static const double FIRST_WITHIN_S = 90, NEXT_WITHIN_S = 60, RESULT_WITHIN_S = 10;

/* A report has under 4 KiB for each GPU. */
enum { REPORT_LIMIT_MIB = 1 };

/* srun keeps lines whole only up to a kilobyte, so a longer object goes in parts, in Base64. */
enum { WHOLE_LINE_BYTES = 1000, PART_BYTES = 510 };

/* Slurm kills what a task leaves behind, so this gives a dead agent's guardian the time to restore.
 * It then finishes from the journal, in case the guardian has died too. */
static const char OUTLAST[] =
    "trap : HUP INT QUIT TERM USR1 USR2; \"$@\"; status=$?; echo; echo \"gone $SLURMD_NODENAME\"; "
    "[ $status -le 128 ] || { sleep 2; \"$1\" restore --slurm-job \"$SLURM_JOB_ID\" >/dev/null; }";

static const char ROLL_CALL[] = "?\n";

#define AGENT(agents, i) (&g_array_index((agents)->all, Agent, i))

static bool start_group(Agents *agents, const StepGroup *group, bool is_whole_job, char **argv,
                        GError **error)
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
        *end = component.text;
    Step *step = step_start(srun, argv, NULL, error);
    if (!step)
        return false;
    g_ptr_array_add(agents->steps, step);
    for (guint i = 0; i < count; i++) {
        Agent agent = {
            g_strdup(group->nodes[i]),  step, true, .report = json_array(), .coming = json_array(),
            .parts = g_byte_array_new()};
        g_array_append_val(agents->all, agent);
    }
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const Agent *)a)->name, ((const Agent *)b)->name);
}

Agents *agents_start(const char *command, char **options, bool outlast, Notify notify,
                     GError **error)
{
    g_autoptr(GArray) groups = allocation_groups(error);
    g_autofree char *self = groups ? g_file_read_link("/proc/self/exe", error) : NULL;
    if (!self)
        return NULL;
    g_autoptr(Agents) agents = g_new(Agents, 1);
    *agents = (Agents){g_array_new(FALSE, FALSE, sizeof(Agent)),
                       g_ptr_array_new_with_free_func((GDestroyNotify)step_free),
                       g_hash_table_new(g_str_hash, g_str_equal), .notify = notify};
    g_autoptr(GPtrArray) argv = g_ptr_array_new();
    char *shell[] = {"sh", "-c", (char *)OUTLAST, "sh", NULL};
    for (char **word = shell; outlast && *word; word++)
        g_ptr_array_add(argv, *word);
    g_ptr_array_add(argv, self);
    g_ptr_array_add(argv, (char *)command);
    for (; *options; options++)
        g_ptr_array_add(argv, *options);
    g_ptr_array_add(argv, NULL);
    for (guint i = 0; i < groups->len; i++)
        if (!start_group(agents, &g_array_index(groups, StepGroup, i), groups->len == 1,
                         (char **)argv->pdata, error))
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
        g_byte_array_unref(AGENT(agents, i)->parts);
    }
    g_hash_table_unref(agents->by_name);
    g_array_unref(agents->all);
    g_free(agents);
}

const char *agents_node(const Agents *agents, guint index)
{
    return AGENT(agents, index)->name;
}

bool agents_is_answering(const Agents *agents, guint index)
{
    return AGENT(agents, index)->answering;
}

static char *next_line(const Agents *agents, Step *step, double until_s)
{
    g_autoptr(GError) error = NULL;
    char *line = step_read_line(step, until_s, &error);
    if (error)
        agents->notify("%s", error->message);
    return line;
}

static void give_up(const Agents *agents, Agent *agent)
{
    agent->answering = false;
    agents->notify(json_array_size(agent->report)
                       ? "node %s was interrupted, so it is measured only up to then"
                       : "node %s does not answer, so it is not measured",
                   agent->name);
}

static void add_to_report(Agent *agent, json_t *object)
{
    bool is_done = json_object_get(object, "done");
    agent->done |= is_done;
    json_array_append(agent->coming, object);
    if (is_done || json_object_get(object, "interim")) {
        json_decref(agent->report);
        agent->report = agent->coming;
        agent->coming = json_array();
        agent->coming_bytes = 0;
    }
}

/* Gives the object that a line is or completes, or NULL. */
static json_t *join_parts(Agent *agent, json_t *line)
{
    const char *part = json_string_value(json_object_get(line, "part"));
    if (!part)
        return json_incref(line);
    gsize length;
    g_autofree guchar *bytes = g_base64_decode(part, &length);
    g_byte_array_append(agent->parts, bytes, length);
    if (json_is_true(json_object_get(line, "more")))
        return NULL;
    json_t *whole = json_loadb((const char *)agent->parts->data, agent->parts->len, 0, NULL);
    g_byte_array_set_size(agent->parts, 0);
    return whole;
}

static void hear_object(const Agents *agents, Agent *agent, json_t *line, size_t bytes)
{
    agent->coming_bytes += bytes;
    if (agent->coming_bytes > REPORT_LIMIT_MIB << 20) {
        agents->notify(
            "node %s sent a report larger than the limit of %d MiB, so it is measured no "
            "further; see whether it runs this version of gpugauge",
            agent->name, REPORT_LIMIT_MIB);
        agent->answering = false;
        json_array_clear(agent->coming);
        return;
    }
    g_autoptr(json_t) object = join_parts(agent, line);
    if (!json_object_get(object, "event")) {
        if (object)
            add_to_report(agent, object);
        return;
    }
    agent->coming_bytes = json_array_size(agent->coming) ? agent->coming_bytes - bytes : 0;
    if (agents->on_event)
        agents->on_event(agents->data, agent - AGENT(agents, 0), object);
}

static const char *after(const char *word, const char *line)
{
    return g_str_has_prefix(line, word) ? line + strlen(word) : NULL;
}

/* Gives the agent whose line it is, unless that has failed. */
static Agent *hear(const Agents *agents, const char *line)
{
    g_autoptr(json_t) object = json_loads(line, 0, NULL);
    const char *ready = after("ready ", line), *gone = after("gone ", line);
    const char *node = ready ?: gone ?: json_string_value(json_object_get(object, "node"));
    Agent *agent = node ? g_hash_table_lookup(agents->by_name, node) : NULL;
    if (!agent || !agent->answering)
        return NULL;
    agent->heard_s = clock_now_s();
    agent->ready |= ready != NULL;
    if (gone)
        give_up(agents, agent);
    if (object)
        hear_object(agents, agent, object, strlen(line));
    return agent->answering ? agent : NULL;
}

static bool is_awaited(const Agent *agent, bool at_end)
{
    return agent->answering && !agent->done && (at_end || !agent->ready);
}

static bool any_is_awaited(const Agents *agents, const Step *step, bool at_end, guint *first)
{
    while (*first < agents->all->len &&
           !(AGENT(agents, *first)->step == step && is_awaited(AGENT(agents, *first), at_end)))
        ++*first;
    return *first < agents->all->len;
}

/* Reads until each node of the step has said "ready", or at the end has printed its "done". */
static void gather(const Agents *agents, Step *step, bool at_end, double within_s)
{
    double until_s = clock_now_s() + within_s;
    for (guint first = 0; any_is_awaited(agents, step, at_end, &first);) {
        g_autofree char *line = next_line(agents, step, until_s);
        if (!line)
            break;
        /* Interim reports go on for as long as an agent does, so they earn no more time. */
        const Agent *agent = hear(agents, line);
        if (agent && (at_end ? agent->done : *line != '{'))
            until_s = clock_now_s() + (at_end ? within_s : NEXT_WITHIN_S);
    }
}

static void send_line(const Agents *agents, const char *line)
{
    for (guint i = 0; i < agents->steps->len; i++)
        step_send(agents->steps->pdata[i], line);
}

/* It releases `request`; NULL gives a blank line. */
static char *line_of(json_t *request)
{
    g_autofree char *text = request ? json_dumps(request, JSON_COMPACT) : NULL;
    json_decref(request);
    return g_strconcat(text ?: "", "\n", NULL);
}

static bool take_turn(Agents *agents, const char *line, bool at_end, double within_s)
{
    for (guint i = 0; i < agents->all->len; i++)
        AGENT(agents, i)->ready = false;
    send_line(agents, line);
    for (guint i = 0; i < agents->steps->len; i++)
        gather(agents, agents->steps->pdata[i], at_end, within_s);
    bool any = false;
    for (guint i = 0; i < agents->all->len; i++) {
        Agent *agent = AGENT(agents, i);
        if (is_awaited(agent, at_end))
            give_up(agents, agent);
        any |= agent->answering;
    }
    return any;
}

/* Without the roll call, a node would count as the job's the time that it waits for a slower one.
 */
bool agents_begin(Agents *agents, json_t *request)
{
    g_autofree char *line = line_of(request);
    return take_turn(agents, ROLL_CALL, false, FIRST_WITHIN_S) &&
           take_turn(agents, line, false, FIRST_WITHIN_S);
}

void agents_listen(Agents *agents, double silence_s)
{
    for (guint i = 0; i < agents->steps->len; i++)
        for (char *line; (line = next_line(agents, agents->steps->pdata[i], 0)); g_free(line))
            hear(agents, line);
    for (guint i = 0; isfinite(silence_s) && i < agents->all->len; i++) {
        Agent *agent = AGENT(agents, i);
        if (is_awaited(agent, true) &&
            (clock_now_s() > agent->heard_s + silence_s || !step_is_alive(agent->step)))
            give_up(agents, agent);
    }
}

void agents_tell(Agents *agents, json_t *request)
{
    g_autofree char *line = line_of(request);
    send_line(agents, line);
}

static json_t *take_reports(Agents *agents)
{
    json_t *said = json_array();
    for (guint i = 0; i < agents->all->len; i++) {
        json_array_append_new(said, AGENT(agents, i)->report);
        AGENT(agents, i)->report = json_array();
        AGENT(agents, i)->done = false;
    }
    return said;
}

json_t *agents_ask(Agents *agents, json_t *request)
{
    g_autofree char *line = line_of(request);
    take_turn(agents, line, true, FIRST_WITHIN_S);
    return take_reports(agents);
}

json_t *agents_end(Agents *agents)
{
    take_turn(agents, "\n", true, RESULT_WITHIN_S);
    return take_reports(agents);
}

char *agents_ready_line(void)
{
    return g_strdup_printf("ready %s\n", g_getenv("SLURMD_NODENAME") ?: "");
}

/* One byte at a time, since the next line is for the job's target to read. */
json_t *agents_await_request(void)
{
    signals_capture();
    g_autoptr(GString) line = g_string_new("");
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1;) {
        g_string_append_c(line, byte);
        if (byte != '\n')
            continue;
        if (!g_str_equal(line->str, ROLL_CALL))
            return json_loads(line->str, 0, NULL) ?: json_object();
        g_autofree char *ready = agents_ready_line();
        fputs(ready, stdout);
        fflush(stdout);
        g_string_truncate(line, 0);
    }
    return NULL;
}

bool agents_is_asked(const json_t *request, const char *verb)
{
    return !g_strcmp0(json_string_value(json_object_get(request, "do")), verb);
}

static char *text_of(json_t *object)
{
    json_put_text(object, "node", g_getenv("SLURMD_NODENAME"));
    char *text = json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(object);
    return text;
}

static void say_line(const char *text)
{
    puts(text);
    fflush(stdout);
}

void agents_say(json_t *object)
{
    g_autofree char *text = text_of(object);
    size_t length = strlen(text);
    if (length <= WHOLE_LINE_BYTES) {
        say_line(text);
        return;
    }
    for (size_t at = 0; at < length; at += PART_BYTES) {
        g_autofree char *part =
            g_base64_encode((const guchar *)text + at, MIN(length - at, PART_BYTES));
        g_autofree char *line =
            text_of(json_pack("{ss sb}", "part", part, "more", at + PART_BYTES < length));
        say_line(line);
    }
}
