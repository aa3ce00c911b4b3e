#include "experiment/live_agent.h"

#include "base/clock.h"
#include "experiment/live_nodes.h"
#include "slurm/agents.h"

struct LiveAgent {
    Experiment *experiment;
    LiveGpus *gpus;
    double step_s;
    bool may_take, has_change;
    Settings wanted;
    const char *refusal;      /* interned: why that could not be applied, or NULL */
    NodeSample latest, taken; /* the second was the last to be sent */
    char *why_let_go;
};

LiveAgent *live_agent_new(Experiment *experiment, double step_s)
{
    LiveAgent *agent = g_new(LiveAgent, 1);
    *agent =
        (LiveAgent){.experiment = experiment, .gpus = live_gpus_new(experiment), .step_s = step_s};
    return agent;
}

void live_agent_free(LiveAgent *agent)
{
    live_gpus_free(agent->gpus);
    g_free(agent->why_let_go);
    g_free(agent);
}

static void let_go(LiveAgent *agent, const char *why)
{
    agent->why_let_go = agent->why_let_go ?: g_strdup(why);
    g_autoptr(GError) error = NULL;
    if (!experiment_restore(agent->experiment, &error))
        agent->experiment->notify("%s", error->message);
}

void live_agent_obey(LiveAgent *agent, const json_t *request)
{
    agent->may_take |= agents_is_asked(request, "take");
    if (agents_is_asked(request, "let_go"))
        let_go(agent, "another node could not go on");
    if (!agents_is_asked(request, "steer"))
        return;
    agent->wanted = settings_from_json(json_object_get(request, "settings"));
    agent->latest.changes = json_integer_value(json_object_get(request, "changes"));
    agent->has_change = true;
    agent->refusal = NULL;
}

/* A node stays at the baseline until the job works there, since that shows what to put back. */
static bool steer(LiveAgent *agent, GError **error)
{
    LiveReading *reading = &agent->latest.reading;
    bool is_baseline = settings_knobs(&agent->wanted) == 0;
    if (!agent->has_change || reading->working == 0 ||
        (reading->awaits_top && known(agent->wanted.value[KNOB_CLOCK])))
        return true;
    agent->has_change = reading->has_acted = false;
    g_autoptr(GError) failure = NULL;
    if (live_gpus_steer(agent->gpus, &agent->wanted, &failure))
        return true;
    if (is_baseline || (failure->code != ACTUATOR_REFUSED && failure->code != LEASE_NOT_HELD)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    agent->refusal = g_intern_string(failure->message);
    return true;
}

void live_agent_watch(LiveAgent *agent, const Accumulator *so_far)
{
    g_autoptr(GError) error = NULL;
    agent->latest.at_s = clock_now_s();
    if (agent->why_let_go)
        return;
    if (!live_gpus_watch(agent->gpus, so_far, agent->may_take, &agent->latest.reading, &error) ||
        !steer(agent, &error))
        let_go(agent, error->message);
    agent->latest.reading.has_acted &= !agent->has_change;
}

const char *live_agent_why_let_go(const LiveAgent *agent)
{
    return agent->why_let_go;
}

bool live_agent_has_job(const LiveAgent *agent)
{
    return agent->latest.reading.count > 0;
}

json_t *live_agent_take_sample(LiveAgent *agent, const Accumulator *so_far, bool *has_news)
{
    NodeSample *sample = &agent->latest;
    const LiveReading *now = &sample->reading, *before = &agent->taken.reading;
    *has_news = now->count != before->count || now->working != before->working ||
                now->awaits_top != before->awaits_top;
    bool has_just_acted =
        now->has_acted && (!before->has_acted || sample->changes != agent->taken.changes);
    if (agent->why_let_go ||
        !(*has_news || has_just_acted || sample->at_s >= agent->taken.at_s + agent->step_s))
        return NULL;
    g_autofree char *complaint = NULL;
    g_autoptr(Run) run = run_so_far(so_far);
    sample->can_judge =
        agent->refusal || (!agent->has_change && live_gpus_judge(agent->gpus, &complaint));
    sample->complaint = agent->refusal ?: g_intern_string(complaint);
    sample->used_j = live_gpus_energy_j(agent->gpus, run);
    sample->limit_mhz = live_gpus_clock_limit(agent->gpus);
    sample->covers = g_intern_string(live_gpus_coverage(agent->gpus).text);
    agent->taken = *sample;
    return node_sample_to_json(sample);
}
