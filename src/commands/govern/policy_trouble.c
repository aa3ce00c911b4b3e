#include "commands/govern/policy_state.h"

enum { BARRED_ROUNDS = 4, MOST_DOUBLINGS = 6, FAILURE_ROUNDS = 2, FORGIVEN_WAITS = 4 };

static const double COLLAPSE = 0.35; /* of the usual progress */
static const double FULL = 0.98;     /* of a card's memory */

static Label mib_label(double mib)
{
    return units_bytes(mib * BYTES_PER_MIB);
}

static bool gtt_is_too_high(const Policy *policy, size_t card)
{
    return !policy->observation->is_stale &&
           policy->observation->cards[card].gtt_mib > policy->goal->most_gtt_mib;
}

static bool find_spill(const Policy *policy, size_t app, char *words, size_t size)
{
    for (size_t i = 0; i < policy->running->len; i++) {
        const Track *track = policy->running->pdata[i];
        if (track->task->app != app || track->card < 0)
            continue;
        const Room *room = &policy->rooms[track->card];
        if (room->spilt_at_s == policy->observation->now_s) {
            g_snprintf(words, size, "GTT grew by %s on GPU %d", mib_label(room->spilt_mib).text,
                       policy->observation->gpu_index[track->card]);
            return true;
        }
    }
    return false;
}

/* Tasks fail now and then at any X, so a lone failure counts only just after a raise. */
static bool find_failures(const Policy *policy, Pace *pace, char *words, size_t size)
{
    if (pace->new_failures == 0)
        return false;
    double now_s = policy->observation->now_s,
           recent_s = FAILURE_ROUNDS * policy_round_s(policy, pace);
    if (now_s - pace->failed_s > recent_s)
        pace->failures = 0;
    pace->failures += pace->new_failures;
    pace->failed_s = now_s;
    g_snprintf(words, size, "%u %s with a compute error", pace->failures,
               pace->failures == 1 ? "task ended" : "tasks ended");
    return pace->failures > 1 || (pace->was_raised && now_s - pace->changed_s < recent_s);
}

/* Progress is judged over a task's length, as it stands still in some phases. */
static bool find_collapse(const Policy *policy, Pace *pace, char *words, size_t size)
{
    double span_s = policy->observation->now_s - pace->watched_since_s;
    double window_s = MAX(policy_round_s(policy, pace), policy_reaction_s(policy));
    if (pace->watched_s > 0 && span_s < window_s)
        return false;
    bool has_collapsed =
        pace->watched_s >= window_s && pace->progress_s < COLLAPSE * pace->watched_s;
    if (has_collapsed)
        g_snprintf(words, size, "progress fell to %.0f%% of the usual for %s",
                   100 * pace->progress_s / pace->watched_s, units_duration(span_s).text);
    pace->watched_s = pace->progress_s = 0;
    pace->watched_since_s = policy->observation->now_s;
    return has_collapsed;
}

static void bar(const Policy *policy, Pace *pace, unsigned x, const char *words)
{
    double now_s = policy->observation->now_s;
    if (now_s - pace->barred_until_s > FORGIVEN_WAITS * (pace->barred_until_s - pace->barred_s))
        pace->retreats = 0;
    pace->barred_x = x;
    pace->barred_s = now_s;
    pace->barred_until_s =
        now_s + ldexp(BARRED_ROUNDS * policy_round_s(policy, pace), (int)pace->retreats);
    pace->retreats = MIN(pace->retreats + 1, MOST_DOUBLINGS);
    pace->failures = 0;
    /* Tasks that met the trouble say nothing of the X at which they end. */
    for (size_t i = 0; i < policy->tracks->len; i++) {
        Track *track = policy->tracks->pdata[i];
        track->is_whole &= track->pace != pace;
    }
    g_strlcpy(pace->trouble, words, sizeof pace->trouble);
}

static void obey_gtt_limit(const Policy *policy, size_t app, PolicyOrder *order)
{
    const ObservedApp *seen = &policy->observation->apps[app];
    for (size_t card = 0; card < policy->card_count; card++) {
        if (!policy_has_bit(seen->cards, card) || !gtt_is_too_high(policy, card))
            continue;
        Pace *pace = policy_pace(policy, app);
        pace->changed_s = policy->observation->now_s;
        if (!policy_below(seen, order->x))
            continue;
        policy_order(order, policy_above(seen, 0), "GTT is %s on GPU %d, over the limit of %s",
                     mib_label(policy->observation->cards[card].gtt_mib).text,
                     policy->observation->gpu_index[card],
                     mib_label(policy->goal->most_gtt_mib).text);
        if (pace->barred_x == 0 || seen->x < pace->barred_x)
            bar(policy, pace, seen->x, order->reason);
    }
}

void policy_back_off(Policy *policy, size_t app, PolicyOrder *order)
{
    const ObservedApp *seen = &policy->observation->apps[app];
    Pace *pace = policy_pace(policy, app);
    double now_s = policy->observation->now_s;
    if (now_s >= pace->barred_until_s)
        pace->barred_x = 0;
    obey_gtt_limit(policy, app, order);

    char words[sizeof pace->trouble];
    bool is_troubled = find_collapse(policy, pace, words, sizeof words) ||
                       find_failures(policy, pace, words, sizeof words) ||
                       find_spill(policy, app, words, sizeof words);
    /* Trouble that a lowering under way may cure does not call for another. */
    bool is_in_hand =
        order->x < seen->x || (pace->barred_x > 0 && seen->x >= pace->barred_x) ||
        (pace->x < pace->earlier_x &&
         (pace->has_old_shares || now_s - pace->changed_s < policy_reaction_s(policy)));
    if (is_troubled && !is_in_hand && policy_below(seen, seen->x))
        bar(policy, pace, seen->x, words);
    if (pace->barred_x > 0 && order->x >= pace->barred_x && policy_below(seen, pace->barred_x))
        policy_order(order, policy_below(seen, pace->barred_x), "%s; not going back for %s",
                     pace->trouble, units_duration(pace->barred_until_s - pace->barred_s).text);
}

static bool is_overcommitted(const Policy *policy, size_t card)
{
    const ObservedCard *seen = &policy->observation->cards[card];
    const Room *room = &policy->rooms[card];
    bool has_just_spilt =
        room->spilt_at_s > policy->restarted_s &&
        policy->observation->now_s - room->spilt_at_s <= policy_reaction_s(policy);
    return seen->used_mib >= MAX(FULL * seen->total_mib, room->limit_mib) || has_just_spilt ||
           gtt_is_too_high(policy, card);
}

/* Only once the lower X is in force, or the task would come back with the share that it had. */
void policy_choose_restart(Policy *policy, size_t app, PolicyOrder *order)
{
    const Observation *observation = policy->observation;
    if (!observation->shares_linger || observation->is_stale ||
        observation->now_s - policy->restarted_s < policy_reaction_s(policy))
        return;
    const Track *chosen = NULL;
    for (size_t i = 0; i < policy->running->len; i++) {
        const Track *track = policy->running->pdata[i];
        if (track->task->app == app && track->card >= 0 && track->among > 1 &&
            track->x > observation->apps[app].x && is_overcommitted(policy, track->card) &&
            (!chosen || track->unsaved_s < chosen->unsaved_s))
            chosen = track;
    }
    if (!chosen)
        return;
    order->restart = (int)(chosen->task - observation->tasks);
    policy->restarted_s = observation->now_s;
    if (order->x == observation->apps[app].x)
        policy_order(order, order->x, "GPU %d is overcommitted, with %s of %s in use",
                     observation->gpu_index[chosen->card],
                     mib_label(observation->cards[chosen->card].used_mib).text,
                     mib_label(observation->cards[chosen->card].total_mib).text);
}
