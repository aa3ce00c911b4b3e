#include "commands/govern/policy_state.h"

static const double EARLIEST_END = 0.9;    /* some apps jump from here to the end */
static const double LEAST_PROGRESS = 0.02; /* from which to foresee an end */
static const double MOST_LOST = 0.2;       /* of a task's time, for it to count as a measurement */
static const double STALLED = 2.5;         /* times the usual length */
static const double CHEAP_LOSS = 0.02;     /* of a task's length */

void policy_free_track(gpointer track)
{
    g_free(((Track *)track)->name);
    g_free(track);
}

Peak *policy_peak(Policy *policy, size_t card, const ObservedTask *task)
{
    const char *model = policy->observation->cards[card].model;
    Peak *peak = peaks_get(policy->peaks, model ? model : "",
                           policy->observation->apps[task->app].name, task->class_name);
    peak->guess_mib = task->guess_mib;
    return peak;
}

double policy_remaining_s(const Track *track)
{
    double done = track->fraction_done;
    if (done >= LEAST_PROGRESS)
        return track->elapsed_s * MAX(0, EARLIEST_END - done) / done;
    if (track->peak && track->peak->length_s > 0)
        return MAX(0, track->peak->length_s / track->peak->length_x - track->elapsed_s);
    return 0;
}

const Track *policy_youngest(const Policy *policy, size_t app)
{
    const Track *youngest = NULL;
    for (size_t i = 0; i < policy->running->len; i++) {
        const Track *track = policy->running->pdata[i];
        if (track->task->app == app && (!youngest || track->elapsed_s < youngest->elapsed_s))
            youngest = track;
    }
    return youngest;
}

bool policy_can_preempt_cheaply(const Policy *policy, size_t app)
{
    const Track *youngest = policy_youngest(policy, app);
    return policy->observation->shares_linger || !youngest ||
           youngest->unsaved_s <= MAX(policy->interval_s, CHEAP_LOSS * youngest->pace->length_s);
}

/* The time since the last observation goes to the tasks that were running in it. */
static void charge(Policy *policy, Track *track)
{
    double step_s = policy->step_s;
    if (!known(step_s) || track->card < 0 || (size_t)track->card >= policy->card_count) {
        track->is_whole = false;
        return;
    }
    const Observation *observation = policy->observation;
    double spent_j = observation->cards[track->card].energy_j - policy->rooms[track->card].energy_j;
    track->energy_j += spent_j >= 0 ? spent_j / track->among : NAN;
    track->card_s[MIN(track->among, GOVERN_MAX_X) - 1] += step_s / track->among;
    track->run_s += step_s;
    track->at_x_s += track->is_at_x ? step_s : 0;
}

static void note_progress(Policy *policy, const Track *track, double fraction_done)
{
    double length_s = track->peak ? peak_length_s(track->peak, track->among) : NAN;
    if (track->state != PHASE_RUNNING || !known(length_s + policy->step_s + fraction_done))
        return;
    track->pace->reports_progress |= track->fraction_done > 0;
    if (!track->pace->reports_progress && track->run_s < STALLED * length_s)
        return;
    track->pace->watched_s += policy->step_s;
    track->pace->progress_s += MAX(0, fraction_done - track->fraction_done) * length_s;
}

static void measure(const Track *track)
{
    double card_s = 0;
    for (size_t i = 0; i < GOVERN_MAX_X; i++)
        card_s += track->card_s[i];
    if (card_s == 0 || track->lost_s > MOST_LOST * track->run_s)
        return;
    double kept = 1 - track->lost_s / track->run_s, work = track->work > 0 ? track->work : 1;
    Lap lap = {.kind = g_str_hash(track->peak->class_name) * 31 + g_str_hash(track->peak->model) +
                       (track->work > 0),
               .cost = {card_s * kept / work, track->energy_j * kept / work}};
    for (size_t i = 0; i < GOVERN_MAX_X; i++)
        lap.part[i] = track->card_s[i] / card_s;
    double length_s = track->run_s * kept, x = MAX(1, track->run_s / card_s);
    /* A stall would be spread over every X that the task met, and outweigh all other tasks. */
    double longest_s = STALLED * peak_length_s(track->peak, x);
    if (!(length_s > longest_s))
        throughput_add(track->pace->throughput, &lap);
    track->pace->length_s = fmin(length_s, longest_s);
    peak_add_length(track->peak, track->pace->length_s, x);
    track->pace->tasks_at_x += track->x == track->pace->x ? track->at_x_s / track->run_s : 0;
}

static void end(Policy *policy, Track *track, bool is_done)
{
    if (!track->peak)
        return;
    bool saw_most = track->is_whole || track->run_s >= track->elapsed_s / 2;
    peak_add(track->peak, track->peak_mib, track->shared_by, is_done && saw_most);
    if (is_done)
        note_progress(policy, track, 1);
    if (is_done && track->is_whole)
        measure(track);
    track->peak = NULL;
}

static Track *new_track(Policy *policy, const ObservedTask *task)
{
    double unseen_s = policy->steps > 1 ? policy->step_s + POLICY_CLIENT_LAG_S : 0;
    Track *track = g_new(Track, 1);
    *track = (Track){.name = g_strdup(task->name),
                     .pace = policy_pace(policy, task->app),
                     .state = PHASE_READY,
                     .card = -1,
                     .is_whole = task->elapsed_s <= unseen_s};
    g_hash_table_insert(policy->tracks_by_name, track->name, track);
    g_ptr_array_add(policy->tracks, track);
    return track;
}

static void update(Policy *policy, Track *track, const ObservedTask *task)
{
    TaskPhase state = task->state;
    if (state == PHASE_RUNNING && policy->observation->is_paused)
        state = PHASE_WAITING;
    if (state == PHASE_FAILED && track->state != PHASE_FAILED && policy->steps > 1)
        track->pace->new_failures++;
    if (state == PHASE_DONE || state == PHASE_FAILED)
        end(policy, track, state == PHASE_DONE);
    if (state == PHASE_RUNNING) {
        note_progress(policy, track, task->fraction_done);
        g_ptr_array_add(policy->running, track);
    }
    bool was_restarted = task->elapsed_s < track->elapsed_s;
    if (track->state == PHASE_RUNNING && (state == PHASE_WAITING || was_restarted))
        track->lost_s += track->unsaved_s;
    if (track->state != PHASE_RUNNING || was_restarted || !policy->observation->shares_linger)
        track->x = track->pace->x;
    if (state != PHASE_RUNNING)
        track->card = -1;
    track->state = state;
    track->task = task;
    track->seen_at = policy->steps;
    track->fraction_done = known(task->fraction_done) ? task->fraction_done : 0;
    track->elapsed_s = known(task->elapsed_s) ? task->elapsed_s : track->run_s;
    track->unsaved_s = fmin(task->since_checkpoint_s, track->elapsed_s);
    track->work = task->work;
}

static void drop_vanished(Policy *policy)
{
    for (size_t i = policy->tracks->len; i-- > 0;) {
        Track *track = policy->tracks->pdata[i];
        if (track->seen_at == policy->steps)
            continue;
        /* A task that is suspended or aborted vanishes too. */
        bool was_near_end = track->fraction_done >= LEAST_PROGRESS &&
                            policy_remaining_s(track) <= policy->step_s + POLICY_CLIENT_LAG_S;
        end(policy, track, track->state == PHASE_RUNNING && was_near_end);
        g_hash_table_remove(policy->tracks_by_name, track->name);
        g_ptr_array_remove_index_fast(policy->tracks, i);
    }
}

static int emptiest_card(const Policy *policy, guint32 cards)
{
    int emptiest = -1;
    for (size_t card = 0; card < policy->card_count; card++)
        if (policy_has_bit(cards, card) &&
            (emptiest < 0 || policy->rooms[card].shares < policy->rooms[emptiest].shares))
            emptiest = (int)card;
    return emptiest;
}

static void seat(Policy *policy, Track *track, int card)
{
    track->card = card;
    if (card < 0)
        return;
    policy->rooms[card].running++;
    policy->rooms[card].shares += 1.0 / track->x;
    Peak *peak = policy_peak(policy, card, track->task);
    if (track->peak && track->peak != peak) {
        peak_add(track->peak, track->peak_mib, track->shared_by, false);
        track->is_whole &= track->shared_by != PEAK_EXACT;
        track->peak_mib = 0;
    }
    track->peak = peak;
}

static void seat_all(Policy *policy)
{
    for (size_t card = 0; card < policy->card_count; card++) {
        policy->rooms[card].running = 0;
        policy->rooms[card].shares = 0;
    }
    for (size_t i = 0; i < policy->running->len; i++) {
        Track *track = policy->running->pdata[i];
        int card = track->task->card >= 0 ? track->task->card : track->card;
        seat(policy, track, card < (int)policy->card_count ? card : -1);
    }
    for (size_t i = 0; i < policy->running->len; i++) {
        Track *track = policy->running->pdata[i];
        if (track->card < 0)
            seat(policy, track,
                 emptiest_card(policy, policy->observation->apps[track->task->app].cards));
    }
}

static void count_company(Policy *policy)
{
    static const double ROUNDING = 1e-6;
    for (size_t i = 0; i < policy->running->len; i++) {
        Track *track = policy->running->pdata[i];
        if (track->card < 0)
            continue;
        const Room *room = &policy->rooms[track->card];
        track->among = room->running;
        /* More run than the shares allow, so they began under a higher X that was not seen. */
        if (policy->observation->shares_linger && policy->steps == 1 && room->shares > 1 + ROUNDING)
            track->x = MAX(track->x, room->running);
        bool is_full = room->shares + 1.0 / track->pace->x > 1 + ROUNDING;
        track->is_at_x = is_full && track->x == track->pace->x;
        track->pace->has_vacancy |= !is_full;
        track->pace->has_old_shares |= track->x != track->pace->x;
    }
}

void policy_follow_tasks(Policy *policy)
{
    const Observation *observation = policy->observation;
    for (size_t i = 0; i < policy->tracks->len; i++) {
        Track *track = policy->tracks->pdata[i];
        if (track->peak)
            track->peak->live_mib = 0;
        if (track->state == PHASE_RUNNING)
            charge(policy, track);
    }
    g_ptr_array_set_size(policy->running, 0);
    for (size_t i = 0; i < observation->task_count; i++) {
        const ObservedTask *task = &observation->tasks[i];
        if (task->state == PHASE_READY || task->app >= observation->app_count)
            continue;
        Track *track = g_hash_table_lookup(policy->tracks_by_name, task->name);
        if (!track && task->state != PHASE_DONE)
            track = new_track(policy, task);
        if (track && track->seen_at != policy->steps)
            update(policy, track, task);
    }
    drop_vanished(policy);
    seat_all(policy);
    count_company(policy);
}
