#include "commands/govern/workload.h"

/* Tasks: they are followed from one observation to the next, and those that end are learnt from. */

static const double EARLIEST_END = 0.9;    /* some apps jump from here to the end */
static const double LEAST_PROGRESS = 0.02; /* from which to foresee an end */
static const double MOST_LOST = 0.2;       /* of a task's time, for it to count as a measurement */
static const double STALLED = 2.5;         /* times the usual length */
static const double CHEAP_LOSS = 0.02;     /* of a task's length */

static void policy_free_track(gpointer track)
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

static void policy_follow_tasks(Policy *policy)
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

/* Cards: each one's memory is divided between the tasks and other programs. */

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

static void policy_survey_rooms(Policy *policy)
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

enum { GAP_INTERVALS = 3, REACTION_INTERVALS = 2, MOST_KEPT_APPS = 16 };

static const double INTERVAL_WEIGHT = 0.25;

double policy_round_s(const Policy *policy, const Pace *pace)
{
    return MAX(policy->goal->patience_s, pace->length_s);
}

double policy_reaction_s(const Policy *policy)
{
    return REACTION_INTERVALS * policy->interval_s + POLICY_CLIENT_LAG_S;
}

static void free_pace(gpointer data)
{
    Pace *pace = data;
    throughput_free(pace->throughput);
    g_free(pace->name);
    g_free(pace);
}

static Pace *add_pace(Policy *policy, const char *name, const json_t *laps)
{
    Pace *pace = g_new(Pace, 1);
    *pace = (Pace){.name = g_strdup(name),
                   .throughput = throughput_new(laps),
                   .failed_s = -INFINITY,
                   .retry_s = -INFINITY};
    g_ptr_array_add(policy->all_paces, pace);
    return pace;
}

Policy *policy_new(const json_t *learnt)
{
    Policy *policy = g_new0(Policy, 1);
    policy->peaks = peaks_new(json_object_get(learnt, "peaks"));
    policy->all_paces = g_ptr_array_new_with_free_func(free_pace);
    policy->tracks = g_ptr_array_new_with_free_func(policy_free_track);
    policy->tracks_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    policy->paces = g_ptr_array_new();
    policy->running = g_ptr_array_new();
    policy->lines = g_array_new(FALSE, FALSE, sizeof(Line));

    policy->restarted_s = policy->unsure_s = -INFINITY;
    for (size_t i = 0; i < GOVERN_MAX_CARDS; i++)
        policy->rooms[i] = (Room){.limit_mib = NAN,
                                  .least_others_mib = NAN,
                                  .least_since_s = -INFINITY,
                                  .thinned_s = -INFINITY,
                                  .gtt_base_mib = NAN,
                                  .spilt_at_s = NAN,
                                  .energy_j = NAN};
    const json_t *apps = json_object_get(learnt, "apps");
    for (size_t i = 0; i < json_array_size(apps); i++) {
        const json_t *app = json_array_get(apps, i);
        const char *name = json_string_value(json_object_get(app, "name"));
        if (name)
            add_pace(policy, name, json_object_get(app, "tasks"));
    }
    return policy;
}

void policy_free(Policy *policy)
{
    if (!policy)
        return;

    g_array_unref(policy->lines);
    g_ptr_array_unref(policy->running);
    g_ptr_array_unref(policy->paces);
    g_hash_table_unref(policy->tracks_by_name);
    g_ptr_array_unref(policy->tracks);
    g_ptr_array_unref(policy->all_paces);
    peaks_free(policy->peaks);
    g_free(policy);
}

static int latest_first(gconstpointer one, gconstpointer other)
{
    const Pace *a = *(const Pace *const *)one, *b = *(const Pace *const *)other;
    return (a->seen_at < b->seen_at) - (a->seen_at > b->seen_at);
}

json_t *policy_learnt(const Policy *policy)
{
    g_autoptr(GPtrArray) paces = g_ptr_array_new();
    for (size_t i = 0; i < policy->all_paces->len; i++)
        g_ptr_array_add(paces, policy->all_paces->pdata[i]);
    g_ptr_array_sort(paces, latest_first);
    json_t *apps = json_array();
    for (size_t i = 0; i < MIN(paces->len, MOST_KEPT_APPS); i++) {
        const Pace *pace = paces->pdata[i];
        json_array_append_new(apps, json_pack("{s:o, s:o}", "name", json_text(pace->name), "tasks",
                                              throughput_learnt(pace->throughput)));
    }
    return json_pack("{s:o, s:o}", "peaks", peaks_learnt(policy->peaks), "apps", apps);
}

static void keep_time(Policy *policy)
{
    const Observation *observation = policy->observation;
    double step_s = policy->steps > 1 ? observation->now_s - policy->last_s : NAN;
    double longest_s =
        POLICY_CLIENT_LAG_S +
        (policy->interval_s > 0 ? GAP_INTERVALS * policy->interval_s : policy->goal->patience_s);
    if (step_s > 0)
        policy->interval_s += (policy->interval_s > 0 ? INTERVAL_WEIGHT : 1) *
                              (MIN(step_s, longest_s) - policy->interval_s);
    policy->step_s = step_s >= 0 && step_s <= longest_s ? step_s : NAN;
    policy->last_s = observation->now_s;
    if (!known(policy->step_s) || observation->is_stale || observation->is_paused)
        policy->unsure_s = observation->now_s;
}

static Pace *find_pace(Policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->all_paces->len; i++) {
        Pace *pace = policy->all_paces->pdata[i];
        if (pace->seen_at != policy->steps && g_str_equal(pace->name, name))
            return pace;
    }
    return add_pace(policy, name, NULL);
}

static void meet_apps(Policy *policy)
{
    const Observation *observation = policy->observation;
    g_ptr_array_set_size(policy->paces, (int)observation->app_count);
    for (size_t app = 0; app < observation->app_count; app++) {
        Pace *pace = policy->paces->pdata[app] = find_pace(policy, observation->apps[app].name);
        unsigned x = MAX(1, observation->apps[app].x);
        if (x != pace->x) {
            pace->earlier_x = pace->x;
            pace->was_raised = pace->x > 0 && x > pace->x;
            pace->x = x;
            pace->changed_s = pace->watched_since_s = observation->now_s;
            pace->tasks_at_x = pace->watched_s = pace->progress_s = 0;
        }
        pace->seen_at = policy->steps;
        pace->has_vacancy = pace->has_old_shares = false;
        pace->new_failures = 0;
    }
}

static void join_line(Policy *policy, TaskPhase state)
{
    const Observation *observation = policy->observation;
    for (size_t i = 0; i < observation->task_count; i++) {
        const ObservedTask *task = &observation->tasks[i];
        bool is_held = observation->is_paused && task->state == PHASE_RUNNING;
        if ((is_held ? PHASE_WAITING : task->state) != state || task->app >= observation->app_count)
            continue;
        Line *line = &g_array_index(policy->lines, Line, task->app);
        if (line->count < POLICY_MOST_AHEAD)
            line->tasks[line->count++] = task;
    }
}

static void policy_line_up(Policy *policy)
{
    g_array_set_size(policy->lines, policy->observation->app_count);
    for (size_t app = 0; app < policy->observation->app_count; app++)
        g_array_index(policy->lines, Line, app).count = 0;
    join_line(policy, PHASE_WAITING);
    join_line(policy, PHASE_READY);
}

void workload_update(Policy *policy, const PolicyGoal *goal, const Observation *observation)
{
    policy->goal = goal;
    policy->observation = observation;
    policy->card_count = MIN(observation->card_count, GOVERN_MAX_CARDS);
    policy->steps++;
    keep_time(policy);
    meet_apps(policy);
    policy_follow_tasks(policy);
    policy_survey_rooms(policy);
    policy_line_up(policy);
}
