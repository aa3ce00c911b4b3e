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

/* How long the client may take to show or obey something. */
#define POLICY_CLIENT_LAG_S 3.0

/* A card. */
typedef struct {
    double limit_mib;  /* what all programs together may use; unknown until it has been read */
    double budget_mib; /* what of that is left for tasks */
    double others_mib[2], others_since_s;
    double least_others_mib, least_since_s;
    bool tells_tasks; /* its driver has given a task's memory */
    double gtt_base_mib, spilt_mib, spilt_at_s;
    double energy_j;
    unsigned running, ran; /* in this observation, and at the last reading */
    double thinned_s;      /* when fewer tasks last ran than before */
    double shares;
} Room;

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
    unsigned barred_x, retreats;                   /* this X and those above, after trouble */
    double barred_s, barred_until_s;
    char trouble[120];
} Pace;

/* A task that has started. */
typedef struct {
    char *name;
    Pace *pace;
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
} Track;

/* The first tasks of one app that are yet to run, in their order. */
enum { POLICY_MOST_AHEAD = 128 };
typedef struct {
    const ObservedTask *tasks[POLICY_MOST_AHEAD];
    size_t count;
} Line;

typedef struct {
    Peaks *peaks;
    GPtrArray *all_paces, *tracks;
    GHashTable *tracks_by_name;
    Room rooms[GOVERN_MAX_CARDS];
    guint64 steps, weighings;
    double last_s, interval_s, unsure_s, restarted_s;

    /* Valid during a step. */
    const PolicyGoal *goal;
    const Observation *observation;
    size_t card_count;
    double step_s; /* since the last observation; unknown after a gap */
    GPtrArray *paces, *running;
    GArray *lines; /* for each app */
} Policy;

static inline Pace *policy_pace(const Policy *policy, size_t app)
{
    return policy->paces->pdata[app];
}

static inline bool policy_has_bit(guint32 bits, size_t bit)
{
    return bits >> bit & 1;
}

/* `learnt` is from policy_learnt, or NULL. What is ill-formed in it is passed over. */
Policy *policy_new(const json_t *learnt);
void policy_free(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_free)

/* Learns from the observation, which must last until the next. */
void workload_update(Policy *policy, const PolicyGoal *goal, const Observation *observation);

/* What is worth keeping across restarts. Its size is bounded. */
json_t *policy_learnt(const Policy *policy);

/* The unit of long waits: a task's length, or the patience if that is longer. */
double policy_round_s(const Policy *policy, const Pace *pace);

/* How soon an order that is put off until the next observation is sure to be in force. */
double policy_reaction_s(const Policy *policy);

/* The memory peak of the task's class on that card. */
Peak *policy_peak(Policy *policy, size_t card, const ObservedTask *task);

/* How long a task has left to run. It errs on the short side. */
double policy_remaining_s(const Track *track);

/* The app's running task that has run for the least time, or NULL. */
const Track *policy_youngest(const Policy *policy, size_t app);

/* Whether a lower X would throw away little of the app's work. */
bool policy_can_preempt_cheaply(const Policy *policy, size_t app);
