#include "experiment/nodes.h"

#include "experiment/node_report.h"
#include "experiment/node_spec.h"
#include "slurm/agents.h"
#include "slurm/allocation.h"

/* An agent speaks every few seconds, unless it waits for a driver or a step. */
static const double SILENT_S = 30;

typedef struct {
    ControlSummary *summary;
    bool has_control; /* one without any of the job's GPUs has none */
    bool has_job;     /* some run has shown the job there */
    bool holds_gpu;
} Node;

struct Nodes {
    Agents *agents;
    Node *all;
    guint count;
    bool have_control, needs_all, are_restored;
    GPtrArray *usages; /* an agent keeps its own for each of these, by its place */
    Notify notify;

    /* Of the run that is under way. */
    const RunSpec *spec;
    const SampleListener *listener; /* in a live tune */
    Owners *owners;
    char *trouble; /* why the GPUs cannot be held any longer, or NULL */
    bool has_failed, has_let_go;
};

#define EACH_NODE(node, nodes) \
    for (Node *node = (nodes)->all; node < (nodes)->all + (nodes)->count; node++)

static const char *name_of(const Nodes *nodes, const Node *node)
{
    return agents_node(nodes->agents, node - nodes->all);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static char *of_node(const Nodes *nodes, const Node *node, const char *text)
{
    return g_strdup_printf("node %s: %s", name_of(nodes, node), text);
}

static void note_holding(Nodes *nodes)
{
    bool holds = false;
    EACH_NODE (node, nodes)
        holds |= node->holds_gpu && agents_is_answering(nodes->agents, node - nodes->all);
    owners_note_elsewhere(nodes->owners, holds);
}

/* Gives false, with an error, if the answer is one. */
static bool take_answer(Nodes *nodes, Node *node, const json_t *answer, GError **error)
{
    const json_t *summary = json_object_get(answer, "summary");
    if (summary) {
        control_summary_free(node->summary);
        node->summary = control_summary_from_json(summary, name_of(nodes, node));
        node->has_control = json_is_true(json_object_get(answer, "has_control"));
        node->has_job = json_is_true(json_object_get(answer, "has_job"));
    }
    const char *message = text_at(answer, "error");
    if (!message)
        return true;
    error_set(error, (ErrorCode)json_integer_value(json_object_get(answer, "code")) ?: ERROR_FAILED,
              "node %s: %s", name_of(nodes, node), message);
    return false;
}

static void hear_event(void *data, guint index, const json_t *event)
{
    Nodes *nodes = data;
    Node *node = &nodes->all[index];
    const char *kind = text_at(event, "event"), *text = text_at(event, "text") ?: "";
    bool flag = json_is_true(json_object_get(event, "flag"));
    if (!g_strcmp0(kind, "note")) {
        nodes->notify("node %s: %s", name_of(nodes, node), text);
    } else if (!g_strcmp0(kind, "sample") && nodes->listener) {
        take_answer(nodes, node, event, NULL);
        nodes->listener->hear(nodes->listener->data, index, event);
    } else if (!g_strcmp0(kind, "holds") && nodes->spec) {
        node->holds_gpu = flag;
        note_holding(nodes);
    } else if (!g_strcmp0(kind, "let_go") && nodes->spec && !nodes->trouble) {
        nodes->trouble = of_node(nodes, node, text);
        nodes->has_failed = flag;
    }
}

static bool check_answering(const Nodes *nodes, GError **error)
{
    for (guint i = 0; i < nodes->count; i++)
        if (!agents_is_answering(nodes->agents, i))
            return error_fail(error, "gpugauge does not answer on node %s",
                              agents_node(nodes->agents, i));
    return true;
}

/* The first node's failure stands for all. */
static bool take_answers(Nodes *nodes, const json_t *said, GError **error)
{
    bool is_well = true;
    for (guint i = 0; i < nodes->count; i++)
        is_well &= take_answer(nodes, &nodes->all[i], node_report_last(json_array_get(said, i)),
                               is_well ? error : NULL);
    return is_well;
}

static bool ask(Nodes *nodes, json_t *request, GError **error)
{
    g_autoptr(json_t) said = agents_ask(nodes->agents, request);
    return take_answers(nodes, said, error) && check_answering(nodes, error);
}

static const KnobState *first_state(const Node *node, Knob knob)
{
    for (guint i = 0; i < node->summary->gpus->len; i++)
        if (g_array_index(node->summary->gpus, GpuSummary, i).found[knob])
            return g_array_index(node->summary->gpus, GpuSummary, i).found[knob];
    return NULL;
}

/* The first node on which the knob has no value in common with those before it, or NULL. */
static const Node *find_unlike(const Nodes *nodes, Knob knob, bool tunes)
{
    const KnobState *first = NULL;
    double least = NAN, most = NAN;
    EACH_NODE (node, nodes) {
        if (!node->has_control)
            continue;
        const KnobState *state = first_state(node, knob);
        if (!state)
            return node;
        first = first ?: state;
        least = max_known(least, state->least);
        most = min_known(most, state->most);
        if (least > most || (tunes && !control_summary_are_alike(first, state)))
            return node;
    }
    return NULL;
}

static bool check_common(const Nodes *nodes, const SessionSpec *spec, GError **error)
{
    const Node *unlike = NULL;
    bool has_common = false, has_gpus = false;
    EACH_NODE (node, nodes)
        has_gpus |= node->has_control;
    if (!has_gpus)
        return error_fail(error, "no node of Slurm job %s has a GPU to set", allocation_job());
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        if (!(spec->knobs & KNOB_BIT(knob)))
            continue;
        const Node *odd = find_unlike(nodes, knob, spec->tunes);
        has_common |= !odd;
        unlike = odd ?: unlike;
    }
    if (!unlike || (spec->either && has_common))
        return true;
    const GArray *gpus = unlike->summary->gpus;
    return error_fail(error,
                      "the GPUs of node %s (%s) have no setting in common with those of the other "
                      "nodes; ask Slurm for nodes of one kind",
                      name_of(nodes, unlike),
                      gpus->len ? g_array_index(gpus, GpuSummary, 0).identity.name : "none");
}

Nodes *nodes_open(const ExperimentSpec *spec, GError **error)
{
    g_autofree char *text = node_spec_write(spec);
    char *sysroot = (char *)spec->session.sysroot;
    char *options[] = {"--spec", text, *sysroot ? "--sysroot" : NULL, sysroot, NULL};
    bool have_control = spec->session.knobs != 0, needs_all = have_control || spec->needs_all_nodes;
    Agents *agents = agents_start("node-agent", options, needs_all, spec->session.notify, error);
    if (!agents)
        return NULL;
    Nodes *nodes = g_new(Nodes, 1);
    *nodes = (Nodes){.agents = agents,
                     .all = g_new0(Node, agents->all->len),
                     .count = agents->all->len,
                     .have_control = have_control,
                     .needs_all = needs_all,
                     .usages = g_ptr_array_new(),
                     .notify = spec->session.notify};
    agents->on_event = hear_event;
    agents->data = nodes;
    EACH_NODE (node, nodes)
        node->summary = control_summary_new();
    /* A single measurement does without a node that fails. */
    if (!needs_all)
        return nodes;
    if (ask(nodes, json_pack("{ss}", "do", "describe"), error) &&
        (!have_control || check_common(nodes, &spec->session, error)))
        return nodes;
    g_prefix_error(error, "the job is not started: ");
    nodes_free(nodes);
    return NULL;
}

void nodes_free(Nodes *nodes)
{
    g_autoptr(GError) error = NULL;
    if (!nodes_restore(nodes, &error))
        nodes->notify("%s", error->message);
    agents_free(nodes->agents);
    EACH_NODE (node, nodes)
        control_summary_free(node->summary);
    g_free(nodes->all);
    g_ptr_array_unref(nodes->usages);
    g_free(nodes);
}

bool nodes_have_control(const Nodes *nodes)
{
    return nodes->have_control;
}

guint nodes_count(const Nodes *nodes)
{
    return nodes->count;
}

const char *nodes_name(const Nodes *nodes, guint node)
{
    return agents_node(nodes->agents, node);
}

void nodes_tell(Nodes *nodes, json_t *request)
{
    agents_tell(nodes->agents, request);
}

static void let_go(Nodes *nodes)
{
    nodes->has_let_go = true;
    nodes_tell(nodes, json_pack("{ss}", "do", "let_go"));
}

/* A node that does not answer has been named, and its guardian restores for it. */
bool nodes_restore(Nodes *nodes, GError **error)
{
    if (!nodes->have_control || nodes->are_restored)
        return true;
    if (nodes->spec) {
        let_go(nodes);
        return true;
    }
    nodes->are_restored = true;
    g_autoptr(json_t) said = agents_ask(nodes->agents, json_pack("{ss}", "do", "restore"));
    g_autoptr(GString) left = g_string_new("");
    for (guint i = 0; i < nodes->count; i++) {
        g_autoptr(GError) cause = NULL;
        if (!take_answer(nodes, &nodes->all[i], node_report_last(json_array_get(said, i)), &cause))
            g_string_append_printf(left, "%s%s", left->len ? "\n" : "", cause->message);
    }
    return left->len == 0 || error_fail(error, "%s", left->str);
}

static bool any_has_job(const Nodes *nodes)
{
    EACH_NODE (node, nodes)
        if (node->has_job)
            return true;
    return false;
}

static bool any_has_worked(const Nodes *nodes)
{
    EACH_NODE (node, nodes)
        if (node->summary->has_worked)
            return true;
    return false;
}

static void merge_control(ControlSummary *all, const ControlSummary *one, bool is_first)
{
    all->is_ready = (is_first || all->is_ready) && one->is_ready;
    all->by_slurm = (is_first || all->by_slurm) && one->by_slurm;
    all->settable = is_first ? one->settable : all->settable & one->settable;
    bool is_limited = known(one->limit_mhz) && (is_first || known(all->limit_mhz));
    all->limit_mhz = is_limited ? max_known(all->limit_mhz, one->limit_mhz) : NAN;
}

/* As in one machine, GPUs that are idle while others work have no say. */
ControlSummary *nodes_summary(const Nodes *nodes)
{
    ControlSummary *all = control_summary_new();
    all->is_ready = !nodes->have_control;
    all->has_worked = any_has_worked(nodes);
    bool is_first = true, is_job_seen = any_has_job(nodes);
    EACH_NODE (node, nodes) {
        const ControlSummary *one = node->summary;
        bool is_unused = is_job_seen && !node->has_job;
        for (guint i = 0; i < one->gpus->len; i++) {
            GpuSummary gpu = g_array_index(one->gpus, GpuSummary, i);
            gpu.taken &= !is_unused;
            g_array_append_val(all->gpus, gpu);
        }
        if (!node->has_control || is_unused || (all->has_worked && !one->has_worked))
            continue;
        merge_control(all, one, is_first);
        is_first = false;
        if (one->doubt && !all->doubt)
            all->doubt = of_node(nodes, node, one->doubt);
    }
    return all;
}

static json_t *request_about(Nodes *nodes, const char *verb, const Usage *usage)
{
    guint place = nodes->usages->len;
    if (!g_ptr_array_find(nodes->usages, usage, &place))
        g_ptr_array_add(nodes->usages, (void *)usage);
    nodes->are_restored = false;
    return json_pack("{ss si sb}", "do", verb, "usage", place, "job_is_seen", any_has_job(nodes));
}

bool nodes_adopt(Nodes *nodes, const Usage *usage, GError **error)
{
    return !nodes->have_control || ask(nodes, request_about(nodes, "adopt", usage), error);
}

/* Where one node cannot go on, none does. Only a job that is bound to us is ended. */
static bool tend(Nodes *nodes)
{
    g_autoptr(GError) silence = NULL;
    if (!nodes->trouble && !check_answering(nodes, &silence)) {
        nodes->trouble = g_strdup(silence->message);
        nodes->has_failed = true;
    }
    if (!nodes->trouble || nodes->has_let_go)
        return true;
    let_go(nodes);
    if (nodes->has_failed && nodes->spec->job.bound)
        return false;
    if (!nodes->listener)
        nodes->notify("%s; the job runs on at the baseline", nodes->trouble);
    return true;
}

bool nodes_check_control(const Nodes *nodes, GError **error)
{
    return !nodes->trouble || error_fail(error, "%s", nodes->trouble);
}

static bool observe(void *data, const Accumulator *so_far)
{
    Nodes *nodes = data;
    agents_listen(nodes->agents, nodes->needs_all ? SILENT_S : INFINITY);
    note_holding(nodes);
    if (nodes->needs_all && !tend(nodes))
        return false;
    return !nodes->spec->observe || nodes->spec->observe(nodes->spec->data, so_far);
}

static void add_reports(const Nodes *nodes, const json_t *said, SensorSet *sensors, Run *run)
{
    for (guint i = 0; i < nodes->count; i++) {
        NodeRun node = node_report_read(agents_node(nodes->agents, i), json_array_get(said, i));
        node_report_fit(&node, run);
        g_array_append_val(run->nodes, node);
        /* Without this node's host, the total is of the same parts only if it has no other's. */
        if (run_is_whole(run) && !node.interrupted && node.totals.marks & MARK_METER_REJECTED &&
            !known(node.totals.host_j))
            host_choice_drop(&sensors->host);
    }
}

/* Whether the settings held on the nodes where the job ran. */
static void judge(Nodes *nodes, const json_t *said, Run *run)
{
    bool has_worker = any_has_worked(nodes), is_unverified = true;
    run->not_held = g_steal_pointer(&nodes->trouble);
    for (guint i = 0; i < nodes->count; i++) {
        const Node *node = &nodes->all[i];
        const json_t *last = node_report_last(json_array_get(said, i));
        const char *not_held = text_at(last, "not_held"), *advice = text_at(last, "advice");
        Mark marks = json_integer_value(json_object_get(last, "control_marks"));
        bool gave_way = json_is_true(json_object_get(last, "gave_way"));
        run->gave_way |= gave_way;
        bool is_idle = has_worker && !node->summary->has_worked;
        if (!node->has_control || (!gave_way && (!node_has_job(run, i) || (advice && is_idle))))
            continue;
        is_unverified &= (marks & MARK_UNVERIFIED) != 0;
        run->marks |= marks & MARK_HELD_LATE;
        if (not_held && !run->not_held)
            run->not_held = of_node(nodes, node, not_held);
        run->advice = run->advice ?: g_strdup(advice);
    }
    if (run->not_held)
        run->marks = (run->marks & ~MARK_HELD_LATE) | MARK_NOT_HELD;
    else
        run->marks |= mark_if(is_unverified, MARK_UNVERIFIED);
}

static bool is_any_done(const Nodes *nodes)
{
    for (guint i = 0; i < nodes->count; i++)
        if (g_array_index(nodes->agents->all, Agent, i).done)
            return true;
    return false;
}

static Run *take_turn(Nodes *nodes, SensorSet *sensors, json_t *request, GError **error)
{
    RunSpec listening = *nodes->spec;
    listening.observe = observe;
    listening.data = nodes;
    agents_begin(nodes->agents, request);
    bool may_start = !nodes->needs_all || (!is_any_done(nodes) && check_answering(nodes, NULL));
    g_autoptr(Run) run = may_start ? run_measure(sensors, &listening, error) : NULL;
    g_autoptr(json_t) said = agents_end(nodes->agents);
    g_autoptr(GError) failure = NULL;
    bool is_well = take_answers(nodes, said, &failure) && check_answering(nodes, &failure);
    if (!may_start)
        error_set(error, failure ? (ErrorCode)failure->code : ERROR_FAILED, "%s",
                  failure ? failure->message : "a node did not begin to measure");
    if (!run)
        return NULL;
    add_reports(nodes, said, sensors, run);
    if (!nodes->needs_all)
        return g_steal_pointer(&run);
    nodes->trouble = nodes->trouble ?: g_strdup(failure ? failure->message : NULL);
    if ((nodes->has_failed || !is_well) && listening.job.bound) {
        error_set(error, ERROR_FAILED, "%s", nodes->trouble);
        return NULL;
    }
    if (nodes->have_control && !nodes->listener)
        judge(nodes, said, run);
    return g_steal_pointer(&run);
}

/* It releases `request`. */
static Run *measure(Nodes *nodes, SensorSet *sensors, const RunSpec *spec, json_t *request,
                    GError **error)
{
    json_object_set_new(request, "fine_power", json_boolean(spec->fine_power));
    json_object_set_new(request, "fine_load", json_boolean(spec->fine_load));
    nodes->spec = spec;
    nodes->owners = sensors->owners;
    nodes->has_failed = nodes->has_let_go = false;
    EACH_NODE (node, nodes)
        node->holds_gpu = false;
    Run *run = take_turn(nodes, sensors, request, error);
    nodes->spec = NULL;
    nodes->listener = NULL;
    g_clear_pointer(&nodes->trouble, g_free);
    return run;
}

static json_t *request_under(Nodes *nodes, const char *verb, const Settings *settings,
                             const Usage *usage)
{
    json_t *request = request_about(nodes, verb, usage);
    json_object_set_new(request, "settings", settings_to_json(settings));
    return request;
}

Run *nodes_measure(Nodes *nodes, SensorSet *sensors, const RunSpec *spec, const Settings *settings,
                   const Usage *usage, GError **error)
{
    /* All are set first, so that no node measures while it waits for another. */
    if (nodes->have_control && !ask(nodes, request_under(nodes, "prepare", settings, usage), error))
        return NULL;
    return measure(nodes, sensors, spec, request_under(nodes, "measure", settings, usage), error);
}

Run *nodes_measure_live(Nodes *nodes, SensorSet *sensors, const RunSpec *spec, const Usage *usage,
                        const SampleListener *listener, GError **error)
{
    json_t *request = request_about(nodes, "measure", usage);
    json_put(request, "sample_step_s", listener->step_s);
    nodes->listener = listener;
    return measure(nodes, sensors, spec, request, error);
}

bool nodes_check_run(const Run *run, GError **error)
{
    for (guint i = 0; i < run->nodes->len; i++) {
        const NodeRun *node = &g_array_index(run->nodes, NodeRun, i);
        if (!node->answered || node->interrupted)
            return error_fail(error, "node %s failed in mid-run", node->name);
        if (node->lost && node_has_job(run, i))
            return error_fail(error, "node %s: %s", node->name, node->lost);
    }
    return true;
}
