/* What the policy knows of the cards, apps and tasks, built up from one observation after another.
 */
#pragma once

#include "commands/govern/peaks.h"
#include "commands/govern/throughput.h"

typedef struct {
    bool least_energy;   /* work per kWh, in place of work per hour */
    double most_used;    /* the share of a card that may be planned; unknown for the default */
    double most_gtt_mib; /* GTT above this calls for the lowest X; may be unknown */
    double patience_s;   /* the least time at one X before a higher is tried */
} PolicyGoal;

#define POLICY_DEFAULT_PATIENCE_S 600.0
enum { POLICY_DEFAULT_MOST_X = 12 };

/* How long the client may take to show or obey something. */
#define CLIENT_LAG_S 3.0

/* A card. */
typedef struct {
    double limit_mib;  /* what all programs together may use; unknown until it has been read */
    double budget_mib; /* what of that is left for tasks */
    double others_mib[2], others_since_s;
    double least_others_mib, least_since_s;
    bool reports_task_memory; /* its driver has given a task's memory */
    double gtt_base_mib, spilt_mib, spilt_at_s;
    double energy_j;
    unsigned running, ran; /* in this observation, and at the last reading */
    double fewer_tasks_s;  /* when fewer tasks last ran than before */
    double shares;
} CardState;

/* An app. */
typedef struct {
    char *name;
    Throughput *throughput;
    guint64 seen_at;
    unsigned x, earlier_x;
    double changed_s; /* when X last changed, or a change was last asked for by choice */
    double length_s;  /* of its latest whole task */
    double tasks_at_x;
    bool reports_progress, has_vacancy, has_old_shares, on_trial, was_raised;
    double retry_s;
    unsigned retries;
    unsigned failures, new_failures;
    double failed_s;
    double watched_s, progress_s, watched_since_s; /* task time, and what its progress is worth */
    unsigned blocked_x, back_offs;                 /* this X and those above, after a problem */
    double blocked_s, blocked_until_s;
    char problem[120];
} AppState;

/* A task that has started. */
typedef struct {
    char *name;
    AppState *app_state;
    Peak *peak;
    const ObservedTask *task; /* valid during a step */
    guint64 seen_at;
    TaskPhase state;
    int card;       /* a guess where the observation does not tell; -1 if it can have none */
    unsigned x;     /* whose share it holds */
    unsigned among; /* the tasks on its card */
    bool is_whole, is_at_x;
    double peak_mib;
    unsigned shared_by;
    double fraction_done, elapsed_s, unsaved_s, work;
    double run_s, lost_s, at_x_s, energy_j, card_s[GOVERN_MAX_X];
} TrackedTask;

/* The first tasks of one app that are yet to run, in their order. */
enum { MAX_QUEUED = 128 };
typedef struct {
    const ObservedTask *tasks[MAX_QUEUED];
    size_t count;
} TaskQueue;

typedef struct {
    Peaks *peaks;
    GPtrArray *all_apps, *tasks;
    GHashTable *tasks_by_name;
    CardState cards[GOVERN_MAX_CARDS];
    guint64 steps, scans, tasks_ended;
    double last_s, interval_s, last_gap_s, restarted_s;

    /* Valid during a step. */
    const PolicyGoal *goal;
    const Observation *observation;
    size_t card_count;
    double step_s; /* since the last observation; unknown after a gap */
    GPtrArray *apps, *running;
    GArray *queues; /* for each app */
} Workload;

static inline AppState *workload_app(const Workload *workload, size_t app)
{
    return workload->apps->pdata[app];
}

static inline bool has_bit(guint32 bits, size_t bit)
{
    return bits >> bit & 1;
}

/* `learnt` is from workload_learnt, or NULL. What is ill-formed in it is passed over. */
Workload *workload_new(const json_t *learnt);
void workload_free(Workload *workload);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Workload, workload_free)

/* Learns from the observation. The members that are valid during a step then point into it. */
void workload_update(Workload *workload, const PolicyGoal *goal, const Observation *observation);

/* What is worth keeping across restarts. Its size is bounded. */
json_t *workload_learnt(const Workload *workload);

/* By its name in observations; NULL if it has never been seen. */
const AppState *workload_find_app(const Workload *workload, const char *name);

/* The unit of long waits: a task's length, or --patience if that is longer. */
double workload_round_s(const Workload *workload, const AppState *app_state);

/* How soon a decision that is put off until the next observation is sure to be in force. */
double workload_reaction_s(const Workload *workload);

/* The memory peak of the task's class on that card. */
Peak *workload_peak(Workload *workload, size_t card, const ObservedTask *task);

/* How long a task has left to run. It errs on the short side. */
double workload_task_remaining_s(const TrackedTask *tracked);

/* The app's running task that has run for the least time, or NULL. */
const TrackedTask *workload_youngest(const Workload *workload, size_t app);

/* Whether a lower X would throw away little of the app's work. */
bool workload_can_preempt_cheaply(const Workload *workload, size_t app);
