#include "commands/govern/policy_state.h"

static const double MARGIN = 0.05, LEAST_MARGIN_MIB = 256;
static const double OTHERS_PATIENCES = 3; /* their peak is kept for one to two times this */
static const double USUAL_GTT_MIB = 256, USUAL_TASK_GTT_MIB = 64;

static double others_mib(const Room *room)
{
    return MAX(room->others_mib[0], room->others_mib[1]);
}

static void note_others(const Policy *policy, Room *room, double mib, bool is_urgent)
{
    double now_s = policy->observation->now_s;
    if (now_s - room->others_since_s >
        OTHERS_PATIENCES * MAX(policy->goal->patience_s, POLICY_CLIENT_LAG_S)) {
        room->others_mib[1] = room->others_mib[0];
        room->others_mib[0] = 0;
        room->others_since_s = now_s;
    }
    /* A task that is starting or leaving looks like another program for a reading, or a moment. */
    room->least_others_mib = fmin(room->least_others_mib, mib);
    bool has_lasted = now_s - room->least_since_s >= POLICY_CLIENT_LAG_S;
    if (is_urgent || has_lasted)
        room->others_mib[0] = MAX(room->others_mib[0], is_urgent ? mib : room->least_others_mib);
    if (has_lasted) {
        room->least_others_mib = mib;
        room->least_since_s = now_s;
    }
}

static void note_task(const Policy *policy, Track *track, double mib, unsigned shared_by)
{
    if (shared_by == PEAK_EXACT && track->shared_by != PEAK_EXACT)
        track->peak_mib = 0;
    if (mib > track->peak_mib) {
        track->peak_mib = mib;
        track->shared_by = shared_by;
    }
    if (mib > 0 && !track->is_whole && track->run_s <= policy_reaction_s(policy))
        track->peak->was_adopted = true;
}

/* Classes that are known take their peaks, and the others what is left. Where all are known, or
 * none is, they divide the total in proportion. */
static void divide_total(Policy *policy, size_t card, double mib)
{
    double known_mib = 0, new_mib = 0;
    double *weights = g_newa(double, policy->running->len);
    for (size_t i = 0; i < policy->running->len; i++) {
        const Track *track = policy->running->pdata[i];
        if (track->card != (int)card)
            continue;
        const Peak *peak = track->peak;
        if (peak->ended > 0)
            known_mib += weights[i] = MAX(peak->newer_mib, peak->older_mib);
        else
            new_mib += weights[i] = peak->guess_mib > 0 ? peak->guess_mib : mib;
    }
    for (size_t i = 0; i < policy->running->len; i++) {
        Track *track = policy->running->pdata[i];
        if (track->card != (int)card)
            continue;
        if (track->peak->ended == 0)
            note_task(policy, track, (mib - known_mib) * weights[i] / new_mib, track->among);
        else if (new_mib == 0)
            note_task(policy, track, mib * weights[i] / known_mib, track->among);
    }
}

static void read_memory(Policy *policy, size_t card)
{
    Room *room = &policy->rooms[card];
    double used_mib = policy->observation->cards[card].used_mib, told_mib = 0;
    unsigned untold = 0;
    for (size_t i = 0; i < policy->running->len; i++) {
        Track *track = policy->running->pdata[i];
        if (track->card != (int)card)
            continue;
        double mib = track->task->mem_mib;
        if (mib > 0) {
            room->tells_tasks = true;
            told_mib += mib;
            note_task(policy, track, mib, PEAK_EXACT);
        } else {
            untold++;
        }
    }
    if (!known(used_mib))
        return;
    /* The client calls a task pre-empted before it has given up its memory. */
    if (room->running < room->ran)
        room->thinned_s = policy->observation->now_s;
    room->ran = room->running;
    bool is_settled =
        untold == 0 && policy->observation->now_s - room->thinned_s >= POLICY_CLIENT_LAG_S;
    if (untold == 0 || room->tells_tasks) {
        note_others(policy, room, MAX(0, used_mib - told_mib),
                    is_settled && used_mib > room->limit_mib);
        return;
    }
    /* Other programs were last seen while the card was idle, and may have gone since. */
    if (used_mib < others_mib(room))
        room->others_mib[0] = room->others_mib[1] = 0;
    if (used_mib > others_mib(room))
        divide_total(policy, card, used_mib - others_mib(room));
}

static void read_gtt(const Policy *policy, Room *room, double gtt_mib)
{
    if (!known(gtt_mib))
        return;
    room->gtt_base_mib = room->running > 0 ? fmin(room->gtt_base_mib, gtt_mib) : gtt_mib;
    double grown_mib = gtt_mib - room->gtt_base_mib;
    if (grown_mib > USUAL_GTT_MIB + USUAL_TASK_GTT_MIB * room->running) {
        room->spilt_mib = grown_mib;
        room->spilt_at_s = policy->observation->now_s;
        room->gtt_base_mib = gtt_mib;
    }
}

void policy_survey_rooms(Policy *policy)
{
    for (size_t i = 0; i < policy->card_count; i++) {
        const ObservedCard *card = &policy->observation->cards[i];
        Room *room = &policy->rooms[i];
        if (card->total_mib > 0)
            room->limit_mib =
                known(policy->goal->most_used)
                    ? card->total_mib * policy->goal->most_used
                    : card->total_mib - MAX(MARGIN * card->total_mib, LEAST_MARGIN_MIB);
        room->energy_j = policy->observation->is_stale ? NAN : card->energy_j;
        if (!policy->observation->is_stale && !policy->observation->is_paused) {
            read_memory(policy, i);
            read_gtt(policy, room, card->gtt_mib);
        }
        room->budget_mib = room->limit_mib - others_mib(room);
    }
    for (size_t i = 0; i < policy->tracks->len; i++) {
        const Track *track = policy->tracks->pdata[i];
        if (track->peak)
            track->peak->live_mib = MAX(track->peak->live_mib, track->peak_mib);
    }
}
