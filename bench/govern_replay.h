/* Puts the policy in charge of a Host, and audits its plans from what the observations have shown.
 */
#pragma once

#include "commands/govern/policy.h"
#include "commands/govern/task_name.h"
#include "govern_host.h"

enum { AUDIT_TASKS = 20 }; /* the policy promises to remember so many of a class */

typedef struct {
    const QueueTask *task;
    double mib;
} Sighting;

typedef struct {
    Host host; /* first, so that the host's callback can find the rest */
    Workload *policy;
    PolicyGoal goal;
    double interval_s, lag_s; /* between observations; from an observation until its orders act */
    bool hides_task_memory;
    guint32 allowed;
    Sighting sightings[MOST_CARDS][CLASS_COUNT][AUDIT_TASKS]; /* the latest first */
    double desktop_mib[2];                                    /* in the last two observations */
    ObservedCard cards[MOST_CARDS];
    ObservedApp apps[MOST_APPS];
    ObservedTask tasks[HOST_MOST_TASKS];
    const QueueTask *sources[HOST_MOST_TASKS];
    Observation observation;
} Replay;

static inline void replay_audit(Host *host, size_t card)
{
    const Replay *replay = (const Replay *)host;
    double mib = card == 0 ? MIN(replay->desktop_mib[0], replay->desktop_mib[1]) : 0;
    unsigned running = 0;
    for (size_t i = 0; i < host->started; i++) {
        if (host->slots[i].card != (int)card)
            continue;
        const Sighting *sightings = replay->sightings[card][host->slots[i].task->class_index];
        double peak_mib = 0;
        for (size_t j = 0; j < AUDIT_TASKS; j++)
            peak_mib = MAX(peak_mib, sightings[j].mib);
        mib += peak_mib;
        running++;
    }
    host->tally.bad_plans += running > 1 && mib > host_limit_mib(host, card) + 1e-6;
}

/* True if the auditor has learnt something. */
static inline bool replay_sight(Replay *replay, const QueueTask *task, int card, double mib)
{
    Sighting *sightings = replay->sightings[card][task->class_index];
    size_t i = 0;
    while (i < AUDIT_TASKS && sightings[i].task != task)
        i++;
    if (i == AUDIT_TASKS) {
        memmove(&sightings[1], &sightings[0], (AUDIT_TASKS - 1) * sizeof *sightings);
        sightings[i = 0] = (Sighting){task, 0};
    }
    if (mib <= sightings[i].mib)
        return false;
    sightings[i].mib = mib;
    return true;
}

static inline ObservedTask replay_task(const Replay *replay, const Slot *slot)
{
    unsigned class_index = slot->task->class_index;
    int df = class_index < DF_COUNT ? 10 + 5 * (int)class_index : TASK_NAME_NO_DF;
    bool is_running = slot->card >= 0;
    TaskPhase idle = slot->has_started ? PHASE_WAITING : PHASE_READY;
    return (ObservedTask){.name = slot->task->name,
                          .class_name = replay->host.queue->class_names[class_index],
                          .app = slot_app(slot),
                          .state = is_running ? PHASE_RUNNING : idle,
                          .card = slot->card,
                          .mem_mib =
                              is_running && !replay->hides_task_memory ? slot_mib(slot) : NAN,
                          .guess_mib = task_name_guess_mib(replay->host.queue->series, df, NAN),
                          .fraction_done = slot->has_started ? slot_fraction(slot) : 0,
                          .elapsed_s = slot->elapsed_s,
                          .since_checkpoint_s = slot->elapsed_s - slot->saved_s,
                          .work = 1};
}

static inline void replay_look(Replay *replay)
{
    const Host *host = &replay->host;
    const Queue *queue = host->queue;
    for (size_t card = 0; card < queue->card_count; card++) {
        unsigned running;
        double total_mib = queue->total_mib[card], mib = host_demand_mib(host, card, &running);
        replay->cards[card] =
            (ObservedCard){card ? "second" : "first", total_mib, MIN(mib, total_mib),
                           host_gtt_mib(host, card), host->energy_j[card]};
    }
    for (size_t app = 0; app < queue->app_count; app++)
        replay->apps[app] = (ObservedApp){app ? "gamma" : "gravity", host->x[app], replay->allowed,
                                          (1U << queue->card_count) - 1};
    for (size_t i = 0; i < host->count; i++) {
        if (i < host->started || replay->sources[i] != host->slots[i].task)
            replay->tasks[i] = replay_task(replay, &host->slots[i]);
        replay->sources[i] = host->slots[i].task;
    }
    replay->observation = (Observation){.now_s = host->now_s,
                                        .is_paused = host->is_paused,
                                        .shares_linger = host->shares_linger,
                                        .cards = replay->cards,
                                        .apps = replay->apps,
                                        .tasks = replay->tasks,
                                        .card_count = queue->card_count,
                                        .app_count = queue->app_count,
                                        .task_count = host->count};
}

static inline void replay_obey(Replay *replay, const PolicyDecision *orders, double desktop_mib)
{
    Host *host = &replay->host;
    bool has_changed = false, has_learnt = replay->desktop_mib[1] != desktop_mib;
    replay->desktop_mib[1] = replay->desktop_mib[0];
    replay->desktop_mib[0] = desktop_mib;
    for (size_t i = 0; i < replay->observation.task_count && replay->tasks[i].state != PHASE_READY;
         i++)
        if (known(replay->tasks[i].mem_mib))
            has_learnt |= replay_sight(replay, replay->sources[i], replay->tasks[i].card,
                                       replay->tasks[i].mem_mib);
    for (size_t app = 0; app < host->queue->app_count; app++) {
        has_changed |= orders[app].x != host->x[app] || orders[app].restart >= 0;
        host_set_x(host, app, orders[app].x);
        for (size_t i = 0; i < host->started && orders[app].restart >= 0; i++) {
            if (host->slots[i].task == replay->sources[orders[app].restart]) {
                host_preempt(host, &host->slots[i]);
                host->tally.restarts++;
            }
        }
    }
    if (has_changed)
        host_schedule(host);
    /* Where shares linger, an order decides only what starts. */
    for (size_t card = 0; card < host->queue->card_count; card++)
        if ((has_changed || has_learnt) && !host->shares_linger)
            replay_audit(host, card);
}

static inline void replay_run_until(Replay *replay, double until_s)
{
    Host *host = &replay->host;
    host_schedule(host);
    while (host->now_s < until_s) {
        PolicyDecision orders[MOST_APPS];
        double now_s = host->now_s, desktop_mib = host_desktop_mib(host, 0);
        replay_look(replay);
        policy_step(replay->policy, &replay->goal, &replay->observation, orders);
        host_run_until(host, now_s + replay->lag_s);
        replay_obey(replay, orders, desktop_mib);
        host_run_until(host, now_s + replay->interval_s);
    }
}

/* As when the governor is stopped and started again. */
static inline void replay_restart(Replay *replay)
{
    g_autoptr(json_t) learnt = workload_learnt(replay->policy);
    workload_free(replay->policy);
    replay->policy = workload_new(learnt);
}

/* As `gpugauge govern` with no flag and no taskXDF.cfg. */
static inline Replay *replay_new(const Queue *queue, unsigned x)
{
    Replay *replay = g_new0(Replay, 1);
    replay->host = host_new(queue, x);
    replay->host.on_start = replay_audit;
    replay->policy = workload_new(NULL);
    replay->goal = (PolicyGoal){false, NAN, NAN, POLICY_DEFAULT_PATIENCE_S};
    replay->interval_s = 10;
    replay->lag_s = 2;
    replay->allowed = (2U << POLICY_DEFAULT_MOST_X) - 2;
    return replay;
}

static inline void replay_free(Replay *replay)
{
    workload_free(replay->policy);
    g_free(replay);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Replay, replay_free)
