/* What the files of the policy share. Nothing else includes it. */
#pragma once

#include "commands/govern/peaks.h"
#include "commands/govern/policy.h"
#include "commands/govern/throughput.h"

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

struct Policy {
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
    GArray *lines, *items;
};

static inline Pace *policy_pace(const Policy *policy, size_t app)
{
    return policy->paces->pdata[app];
}

static inline bool policy_has_bit(guint32 bits, size_t bit)
{
    return bits >> bit & 1;
}

/* The nearest allowed X on one side of `x`, or 0. */
unsigned policy_below(const ObservedApp *app, unsigned x);
unsigned policy_above(const ObservedApp *app, unsigned x);

/* The unit of long waits: a task's length, or the patience if that is longer. */
double policy_round_s(const Policy *policy, const Pace *pace);

/* How soon an order that is put off until the next observation is sure to be in force. */
double policy_reaction_s(const Policy *policy);

void policy_order(PolicyOrder *order, unsigned x, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* policy_tracks.c: follows tasks from observation to observation, and learns from those that end.
 */
void policy_follow_tasks(Policy *policy);
void policy_free_track(gpointer track);
Peak *policy_peak(Policy *policy, size_t card, const ObservedTask *task);
double policy_remaining_s(const Track *track); /* errs on the short side */
const Track *policy_youngest(const Policy *policy, size_t app);
bool policy_can_preempt_cheaply(const Policy *policy, size_t app);

/* policy_rooms.c: divides each card's memory between tasks and other programs. */
void policy_survey_rooms(Policy *policy);

/* policy_fit.c: what could run together under the orders, and whether it fits. */
typedef enum {
    OUTLOOK_NOW,   /* the next task, and any that could start before another order acts */
    OUTLOOK_SOON,  /* the next two, and any that could before another cheap pre-emption */
    OUTLOOK_RAISE, /* a further round of tasks, at wary sizes */
} Outlook;

typedef struct {
    int app; /* the one to lower; -1 if all fits, or no order can help */
    size_t card;
    unsigned tasks;
    double need_mib;
} Excess;

GArray *policy_new_items(void);
void policy_line_up(Policy *policy);
/* Only sets with a task of `app` count, unless it is -1. */
Excess policy_excess(Policy *policy, const PolicyOrder *orders, Outlook outlook, int app);
unsigned policy_safe_x(Policy *policy, size_t app);

/* policy_trouble.c: retreats from what the plan did not foresee. */
void policy_back_off(Policy *policy, size_t app, PolicyOrder *order);
void policy_choose_restart(Policy *policy, size_t app, PolicyOrder *order);

/* policy_climb.c: moves to the X that does the most work, of those that fit. */
void policy_climb(Policy *policy, size_t app, PolicyOrder *orders);
