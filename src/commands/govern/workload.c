#include "commands/govern/workload.h"

/* Tasks: they are followed from one observation to the next, and those that end are learnt from. */

static const double EARLIEST_END = 0.9;    /* some apps jump from here to the end */
static const double LEAST_PROGRESS = 0.02; /* from which to foresee an end */
static const double MOST_LOST = 0.2;       /* of a task's time, for it to count as a measurement */
static const double STALLED = 2.5;         /* times the usual length */
static const double CHEAP_LOSS = 0.02;     /* of a task's length */

static void free_task(gpointer tracked)
{
    g_free(((TrackedTask *)tracked)->name);
    g_free(tracked);
}

Peak *workload_peak(Workload *workload, size_t card, const ObservedTask *task)
{
    const char *model = workload->observation->cards[card].model;
    Peak *peak = peaks_get(workload->peaks, model ? model : "",
                           workload->observation->apps[task->app].name, task->class_name);
    peak->guess_mib = task->guess_mib;
    return peak;
}

double workload_task_remaining_s(const TrackedTask *tracked)
{
    double done = tracked->fraction_done;
    if (done >= LEAST_PROGRESS)
        return tracked->elapsed_s * MAX(0, EARLIEST_END - done) / done;
    if (tracked->peak && tracked->peak->length_s > 0)
        return MAX(0, tracked->peak->length_s / tracked->peak->length_x - tracked->elapsed_s);
    return 0;
}

const TrackedTask *workload_youngest(const Workload *workload, size_t app)
{
    const TrackedTask *youngest = NULL;
    for (size_t i = 0; i < workload->running->len; i++) {
        const TrackedTask *tracked = workload->running->pdata[i];
        if (tracked->task->app == app && (!youngest || tracked->elapsed_s < youngest->elapsed_s))
            youngest = tracked;
    }
    return youngest;
}

bool workload_can_preempt_cheaply(const Workload *workload, size_t app)
{
    const TrackedTask *youngest = workload_youngest(workload, app);
    return workload->observation->shares_linger || !youngest ||
           youngest->unsaved_s <=
               MAX(workload->interval_s, CHEAP_LOSS * youngest->app_state->length_s);
}

/* The time since the last observation goes to the tasks that were running in it. */
static void account_interval(Workload *workload, TrackedTask *tracked)
{
    double step_s = workload->step_s;
    if (!known(step_s) || tracked->card < 0 || (size_t)tracked->card >= workload->card_count) {
        tracked->is_whole = false;
        return;
    }
    const Observation *observation = workload->observation;
    double spent_j =
        observation->cards[tracked->card].energy_j - workload->cards[tracked->card].energy_j;
    tracked->energy_j += spent_j >= 0 ? spent_j / tracked->among : NAN;
    tracked->card_s[MIN(tracked->among, GOVERN_MAX_X) - 1] += step_s / tracked->among;
    tracked->run_s += step_s;
    tracked->at_x_s += tracked->is_at_x ? step_s : 0;
}

static void note_progress(Workload *workload, const TrackedTask *tracked, double fraction_done)
{
    double length_s = tracked->peak ? peak_length_s(tracked->peak, tracked->among) : NAN;
    if (tracked->state != PHASE_RUNNING || !known(length_s) || !known(workload->step_s) ||
        !known(fraction_done))
        return;
    tracked->app_state->reports_progress |= tracked->fraction_done > 0;
    if (!tracked->app_state->reports_progress && tracked->run_s < STALLED * length_s)
        return;
    tracked->app_state->watched_s += workload->step_s;
    tracked->app_state->progress_s += MAX(0, fraction_done - tracked->fraction_done) * length_s;
}

static void record_throughput(const TrackedTask *tracked)
{
    double card_s = 0;
    for (size_t i = 0; i < GOVERN_MAX_X; i++)
        card_s += tracked->card_s[i];
    if (card_s == 0 || tracked->lost_s > MOST_LOST * tracked->run_s)
        return;
    double kept = 1 - tracked->lost_s / tracked->run_s,
           work = tracked->work > 0 ? tracked->work : 1;
    ThroughputSample sample = {.kind = g_str_hash(tracked->peak->class_name) * 31 +
                                       g_str_hash(tracked->peak->model) + (tracked->work > 0),
                               .cost = {card_s * kept / work, tracked->energy_j * kept / work}};
    for (size_t i = 0; i < GOVERN_MAX_X; i++)
        sample.part[i] = tracked->card_s[i] / card_s;
    double length_s = tracked->run_s * kept, x = MAX(1, tracked->run_s / card_s);
    /* A stall would be spread over every X that the task met, and outweigh all other tasks. */
    double longest_s = STALLED * peak_length_s(tracked->peak, x);
    if (!is_above(length_s, longest_s))
        throughput_add(tracked->app_state->throughput, &sample);
    tracked->app_state->length_s = min_known(length_s, longest_s);
    peak_add_length(tracked->peak, tracked->app_state->length_s, x);
    tracked->app_state->tasks_at_x +=
        tracked->x == tracked->app_state->x ? tracked->at_x_s / tracked->run_s : 0;
}

static void end(Workload *workload, TrackedTask *tracked, bool is_done)
{
    if (!tracked->peak)
        return;
    bool saw_most = tracked->is_whole || tracked->run_s >= tracked->elapsed_s / 2;
    peak_add(tracked->peak, tracked->peak_mib, tracked->shared_by, is_done && saw_most);
    workload->tasks_ended++;
    if (is_done)
        note_progress(workload, tracked, 1);
    if (is_done && tracked->is_whole)
        record_throughput(tracked);
    tracked->peak = NULL;
}

static TrackedTask *add_task(Workload *workload, const ObservedTask *task)
{
    double unseen_s = workload->steps > 1 ? workload->step_s + CLIENT_LAG_S : 0;
    TrackedTask *tracked = g_new(TrackedTask, 1);
    *tracked = (TrackedTask){.name = g_strdup(task->name),
                             .app_state = workload_app(workload, task->app),
                             .state = PHASE_READY,
                             .card = -1,
                             .is_whole = task->elapsed_s <= unseen_s};
    g_hash_table_insert(workload->tasks_by_name, tracked->name, tracked);
    g_ptr_array_add(workload->tasks, tracked);
    return tracked;
}

static void update_task(Workload *workload, TrackedTask *tracked, const ObservedTask *task)
{
    TaskPhase state = task->state;
    if (state == PHASE_RUNNING && workload->observation->is_paused)
        state = PHASE_WAITING;
    if (state == PHASE_FAILED && tracked->state != PHASE_FAILED && workload->steps > 1)
        tracked->app_state->new_failures++;
    if (state == PHASE_DONE || state == PHASE_FAILED)
        end(workload, tracked, state == PHASE_DONE);
    if (state == PHASE_RUNNING) {
        note_progress(workload, tracked, task->fraction_done);
        g_ptr_array_add(workload->running, tracked);
    }
    bool was_restarted = task->elapsed_s < tracked->elapsed_s;
    if (tracked->state == PHASE_RUNNING && (state == PHASE_WAITING || was_restarted))
        tracked->lost_s += tracked->unsaved_s;
    if (tracked->state != PHASE_RUNNING || was_restarted || !workload->observation->shares_linger)
        tracked->x = tracked->app_state->x;
    if (state != PHASE_RUNNING)
        tracked->card = -1;
    tracked->state = state;
    tracked->task = task;
    tracked->seen_at = workload->steps;
    tracked->fraction_done = known(task->fraction_done) ? task->fraction_done : 0;
    tracked->elapsed_s = known(task->elapsed_s) ? task->elapsed_s : tracked->run_s;
    tracked->unsaved_s = min_known(task->since_checkpoint_s, tracked->elapsed_s);
    tracked->work = task->work;
}

static void drop_vanished(Workload *workload)
{
    for (size_t i = workload->tasks->len; i-- > 0;) {
        TrackedTask *tracked = workload->tasks->pdata[i];
        if (tracked->seen_at == workload->steps)
            continue;
        /* A task that is suspended or aborted vanishes too. */
        bool was_near_end = tracked->fraction_done >= LEAST_PROGRESS &&
                            workload_task_remaining_s(tracked) <= workload->step_s + CLIENT_LAG_S;
        end(workload, tracked, tracked->state == PHASE_RUNNING && was_near_end);
        g_hash_table_remove(workload->tasks_by_name, tracked->name);
        g_ptr_array_remove_index_fast(workload->tasks, i);
    }
}

static int emptiest_card(const Workload *workload, guint32 cards)
{
    int emptiest = -1;
    for (size_t card = 0; card < workload->card_count; card++)
        if (has_bit(cards, card) &&
            (emptiest < 0 || workload->cards[card].shares < workload->cards[emptiest].shares))
            emptiest = (int)card;
    return emptiest;
}

static void assign_card(Workload *workload, TrackedTask *tracked, int card)
{
    tracked->card = card;
    if (card < 0)
        return;
    workload->cards[card].running++;
    workload->cards[card].shares += 1.0 / tracked->x;
    Peak *peak = workload_peak(workload, card, tracked->task);
    if (tracked->peak && tracked->peak != peak) {
        peak_add(tracked->peak, tracked->peak_mib, tracked->shared_by, false);
        tracked->is_whole &= tracked->shared_by != PEAK_EXACT;
        tracked->peak_mib = 0;
    }
    tracked->peak = peak;
}

static void assign_cards(Workload *workload)
{
    for (size_t card = 0; card < workload->card_count; card++) {
        workload->cards[card].running = 0;
        workload->cards[card].shares = 0;
    }
    for (size_t i = 0; i < workload->running->len; i++) {
        TrackedTask *tracked = workload->running->pdata[i];
        int card = tracked->task->card >= 0 ? tracked->task->card : tracked->card;
        assign_card(workload, tracked, card < (int)workload->card_count ? card : -1);
    }
    for (size_t i = 0; i < workload->running->len; i++) {
        TrackedTask *tracked = workload->running->pdata[i];
        if (tracked->card < 0)
            assign_card(
                workload, tracked,
                emptiest_card(workload, workload->observation->apps[tracked->task->app].cards));
    }
}

static void count_tasks_per_card(Workload *workload)
{
    static const double ROUNDING = 1e-6;
    for (size_t i = 0; i < workload->running->len; i++) {
        TrackedTask *tracked = workload->running->pdata[i];
        if (tracked->card < 0)
            continue;
        const CardState *card_state = &workload->cards[tracked->card];
        tracked->among = card_state->running;
        /* More tasks run than the shares allow, so they began under a higher X that was not seen.
         */
        if (workload->observation->shares_linger && workload->steps == 1 &&
            card_state->shares > 1 + ROUNDING)
            tracked->x = MAX(tracked->x, card_state->running);
        bool is_full = card_state->shares + 1.0 / tracked->app_state->x > 1 + ROUNDING;
        tracked->is_at_x = is_full && tracked->x == tracked->app_state->x;
        tracked->app_state->has_vacancy |= !is_full;
        tracked->app_state->has_old_shares |= tracked->x != tracked->app_state->x;
    }
}

static void update_tasks(Workload *workload)
{
    const Observation *observation = workload->observation;
    for (size_t i = 0; i < workload->tasks->len; i++) {
        TrackedTask *tracked = workload->tasks->pdata[i];
        if (tracked->peak)
            tracked->peak->live_mib = 0;
        if (tracked->state == PHASE_RUNNING)
            account_interval(workload, tracked);
    }
    g_ptr_array_set_size(workload->running, 0);
    for (size_t i = 0; i < observation->task_count; i++) {
        const ObservedTask *task = &observation->tasks[i];
        if (task->state == PHASE_READY || task->app >= observation->app_count)
            continue;
        TrackedTask *tracked = g_hash_table_lookup(workload->tasks_by_name, task->name);
        if (!tracked && task->state != PHASE_DONE)
            tracked = add_task(workload, task);
        if (tracked && tracked->seen_at != workload->steps)
            update_task(workload, tracked, task);
    }
    drop_vanished(workload);
    assign_cards(workload);
    count_tasks_per_card(workload);
}

/* Cards: each one's memory is divided between the tasks and other programs. */

static const double MARGIN = 0.05, LEAST_MARGIN_MIB = 256;
static const double OTHERS_PATIENCES = 3; /* their peak is kept for one to two times this */
static const double USUAL_GTT_MIB = 256, USUAL_TASK_GTT_MIB = 64;

static double others_mib(const CardState *card_state)
{
    return MAX(card_state->others_mib[0], card_state->others_mib[1]);
}

static void note_others(const Workload *workload, CardState *card_state, double mib, bool is_urgent)
{
    double now_s = workload->observation->now_s;
    if (now_s - card_state->others_since_s >
        OTHERS_PATIENCES * MAX(workload->goal->patience_s, CLIENT_LAG_S)) {
        card_state->others_mib[1] = card_state->others_mib[0];
        card_state->others_mib[0] = 0;
        card_state->others_since_s = now_s;
    }
    /* A task that is starting or leaving looks like another program for a reading, or a moment. */
    card_state->least_others_mib = min_known(card_state->least_others_mib, mib);
    bool has_lasted = now_s - card_state->least_since_s >= CLIENT_LAG_S;
    if (is_urgent || has_lasted)
        card_state->others_mib[0] =
            MAX(card_state->others_mib[0], is_urgent ? mib : card_state->least_others_mib);
    if (has_lasted) {
        card_state->least_others_mib = mib;
        card_state->least_since_s = now_s;
    }
}

static void note_task(const Workload *workload, TrackedTask *tracked, double mib,
                      unsigned shared_by)
{
    if (shared_by == PEAK_EXACT && tracked->shared_by != PEAK_EXACT)
        tracked->peak_mib = 0;
    if (mib > tracked->peak_mib) {
        tracked->peak_mib = mib;
        tracked->shared_by = shared_by;
    }
    /* A task that has made no progress may not have taken its memory yet. */
    if (mib > 0 && !tracked->is_whole && tracked->fraction_done > 0 &&
        tracked->run_s <= workload_reaction_s(workload))
        tracked->peak->was_adopted = true;
}

/* Divides the tasks' memory where the driver gives only a total. Known classes take their peaks,
 * and the others what is left. Where all are known, or none is, they divide it in proportion. */
static void divide_total(Workload *workload, size_t card, double mib)
{
    double known_mib = 0, new_mib = 0;
    double *weights = g_newa(double, workload->running->len);
    for (size_t i = 0; i < workload->running->len; i++) {
        const TrackedTask *tracked = workload->running->pdata[i];
        if (tracked->card != (int)card)
            continue;
        const Peak *peak = tracked->peak;
        if (peak->ended > 0)
            known_mib += weights[i] = MAX(peak->newer_mib, peak->older_mib);
        else
            new_mib += weights[i] = peak->guess_mib > 0 ? peak->guess_mib : mib;
    }
    for (size_t i = 0; i < workload->running->len; i++) {
        TrackedTask *tracked = workload->running->pdata[i];
        if (tracked->card != (int)card)
            continue;
        if (tracked->peak->ended == 0)
            note_task(workload, tracked, (mib - known_mib) * weights[i] / new_mib, tracked->among);
        else if (new_mib == 0)
            note_task(workload, tracked, mib * weights[i] / known_mib, tracked->among);
    }
}

static void read_memory(Workload *workload, size_t card)
{
    CardState *card_state = &workload->cards[card];
    double used_mib = workload->observation->cards[card].used_mib, reported_mib = 0;
    unsigned unreported = 0;
    for (size_t i = 0; i < workload->running->len; i++) {
        TrackedTask *tracked = workload->running->pdata[i];
        if (tracked->card != (int)card)
            continue;
        double mib = tracked->task->mem_mib;
        if (mib > 0) {
            card_state->reports_task_memory = true;
            reported_mib += mib;
            note_task(workload, tracked, mib, PEAK_EXACT);
        } else {
            unreported++;
        }
    }
    if (!known(used_mib))
        return;
    /* The client calls a task pre-empted before it has given up its memory. */
    if (card_state->running < card_state->ran)
        card_state->fewer_tasks_s = workload->observation->now_s;
    card_state->ran = card_state->running;
    bool is_settled =
        unreported == 0 && workload->observation->now_s - card_state->fewer_tasks_s >= CLIENT_LAG_S;
    if (unreported == 0 || card_state->reports_task_memory) {
        note_others(workload, card_state, MAX(0, used_mib - reported_mib),
                    is_settled && used_mib > card_state->limit_mib);
        return;
    }
    /* Other programs were last seen while the card was idle, and may have gone since. */
    if (used_mib < others_mib(card_state))
        card_state->others_mib[0] = card_state->others_mib[1] = 0;
    if (used_mib > others_mib(card_state))
        divide_total(workload, card, used_mib - others_mib(card_state));
}

static void read_gtt(const Workload *workload, CardState *card_state, double gtt_mib)
{
    if (!known(gtt_mib))
        return;
    card_state->gtt_base_mib =
        card_state->running > 0 ? min_known(card_state->gtt_base_mib, gtt_mib) : gtt_mib;
    double grown_mib = gtt_mib - card_state->gtt_base_mib;
    if (grown_mib > USUAL_GTT_MIB + USUAL_TASK_GTT_MIB * card_state->running) {
        card_state->spilt_mib = grown_mib;
        card_state->spilt_at_s = workload->observation->now_s;
        card_state->gtt_base_mib = gtt_mib;
    }
}

static void update_cards(Workload *workload)
{
    for (size_t i = 0; i < workload->card_count; i++) {
        const ObservedCard *card = &workload->observation->cards[i];
        CardState *card_state = &workload->cards[i];
        if (card->total_mib > 0)
            card_state->limit_mib =
                known(workload->goal->most_used)
                    ? card->total_mib * workload->goal->most_used
                    : card->total_mib - MAX(MARGIN * card->total_mib, LEAST_MARGIN_MIB);
        card_state->energy_j = workload->observation->is_stale ? NAN : card->energy_j;
        if (!workload->observation->is_stale && !workload->observation->is_paused) {
            read_memory(workload, i);
            read_gtt(workload, card_state, card->gtt_mib);
        }
        card_state->budget_mib = card_state->limit_mib - others_mib(card_state);
    }
    for (size_t i = 0; i < workload->tasks->len; i++) {
        const TrackedTask *tracked = workload->tasks->pdata[i];
        if (tracked->peak)
            tracked->peak->live_mib = MAX(tracked->peak->live_mib, tracked->peak_mib);
    }
}

enum { GAP_INTERVALS = 3, REACTION_INTERVALS = 2, MOST_KEPT_APPS = 16 };

static const double INTERVAL_WEIGHT = 0.25;

double workload_round_s(const Workload *workload, const AppState *app_state)
{
    return MAX(workload->goal->patience_s, app_state->length_s);
}

double workload_reaction_s(const Workload *workload)
{
    return REACTION_INTERVALS * workload->interval_s + CLIENT_LAG_S;
}

static void free_app(gpointer data)
{
    AppState *app_state = data;
    throughput_free(app_state->throughput);
    g_free(app_state->name);
    g_free(app_state);
}

static AppState *add_app(Workload *workload, const char *name, const json_t *samples)
{
    AppState *app_state = g_new(AppState, 1);
    *app_state = (AppState){.name = g_strdup(name),
                            .throughput = throughput_new(samples),
                            .failed_s = -INFINITY,
                            .retry_s = -INFINITY};
    g_ptr_array_add(workload->all_apps, app_state);
    return app_state;
}

Workload *workload_new(const json_t *learnt)
{
    Workload *workload = g_new0(Workload, 1);
    workload->peaks = peaks_new(json_object_get(learnt, "peaks"));
    workload->all_apps = g_ptr_array_new_with_free_func(free_app);
    workload->tasks = g_ptr_array_new_with_free_func(free_task);
    workload->tasks_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    workload->apps = g_ptr_array_new();
    workload->running = g_ptr_array_new();
    workload->queues = g_array_new(FALSE, FALSE, sizeof(TaskQueue));

    workload->restarted_s = workload->last_gap_s = -INFINITY;
    for (size_t i = 0; i < GOVERN_MAX_CARDS; i++)
        workload->cards[i] = (CardState){.limit_mib = NAN,
                                         .least_others_mib = NAN,
                                         .least_since_s = -INFINITY,
                                         .fewer_tasks_s = -INFINITY,
                                         .gtt_base_mib = NAN,
                                         .spilt_at_s = NAN,
                                         .energy_j = NAN};
    const json_t *apps = json_object_get(learnt, "apps");
    for (size_t i = 0; i < json_array_size(apps); i++) {
        const json_t *app = json_array_get(apps, i);
        const char *name = json_string_value(json_object_get(app, "name"));
        if (name)
            add_app(workload, name, json_object_get(app, "tasks"));
    }
    return workload;
}

void workload_free(Workload *workload)
{
    if (!workload)
        return;

    g_array_unref(workload->queues);
    g_ptr_array_unref(workload->running);
    g_ptr_array_unref(workload->apps);
    g_hash_table_unref(workload->tasks_by_name);
    g_ptr_array_unref(workload->tasks);
    g_ptr_array_unref(workload->all_apps);
    peaks_free(workload->peaks);
    g_free(workload);
}

static int latest_first(gconstpointer one, gconstpointer other)
{
    const AppState *a = *(const AppState *const *)one, *b = *(const AppState *const *)other;
    return (a->seen_at < b->seen_at) - (a->seen_at > b->seen_at);
}

json_t *workload_learnt(const Workload *workload)
{
    g_autoptr(GPtrArray) apps = g_ptr_array_new();
    for (size_t i = 0; i < workload->all_apps->len; i++)
        g_ptr_array_add(apps, workload->all_apps->pdata[i]);
    g_ptr_array_sort(apps, latest_first);
    json_t *rows = json_array();
    for (size_t i = 0; i < MIN(apps->len, MOST_KEPT_APPS); i++) {
        const AppState *app_state = apps->pdata[i];
        json_array_append_new(rows, json_pack("{s:o, s:o}", "name", json_text(app_state->name),
                                              "tasks", throughput_learnt(app_state->throughput)));
    }
    return json_pack("{s:o, s:o}", "peaks", peaks_learnt(workload->peaks), "apps", rows);
}

static void update_timing(Workload *workload)
{
    const Observation *observation = workload->observation;
    double step_s = workload->steps > 1 ? observation->now_s - workload->last_s : NAN;
    double longest_s =
        CLIENT_LAG_S + (workload->interval_s > 0 ? GAP_INTERVALS * workload->interval_s
                                                 : workload->goal->patience_s);
    if (step_s > 0)
        workload->interval_s += (workload->interval_s > 0 ? INTERVAL_WEIGHT : 1) *
                                (MIN(step_s, longest_s) - workload->interval_s);
    workload->step_s = step_s >= 0 && step_s <= longest_s ? step_s : NAN;
    workload->last_s = observation->now_s;
    if (!known(workload->step_s) || observation->is_stale || observation->is_paused)
        workload->last_gap_s = observation->now_s;
}

static AppState *find_app(Workload *workload, const char *name)
{
    for (size_t i = 0; i < workload->all_apps->len; i++) {
        AppState *app_state = workload->all_apps->pdata[i];
        if (app_state->seen_at != workload->steps && g_str_equal(app_state->name, name))
            return app_state;
    }
    return add_app(workload, name, NULL);
}

const AppState *workload_find_app(const Workload *workload, const char *name)
{
    for (size_t i = 0; i < workload->all_apps->len; i++) {
        const AppState *app_state = workload->all_apps->pdata[i];
        if (g_str_equal(app_state->name, name))
            return app_state;
    }
    return NULL;
}

static void update_apps(Workload *workload)
{
    const Observation *observation = workload->observation;
    g_ptr_array_set_size(workload->apps, (int)observation->app_count);
    for (size_t app = 0; app < observation->app_count; app++) {
        AppState *app_state = workload->apps->pdata[app] =
            find_app(workload, observation->apps[app].name);
        unsigned x = MAX(1, observation->apps[app].x);
        if (x != app_state->x) {
            app_state->earlier_x = app_state->x;
            app_state->was_raised = app_state->x > 0 && x > app_state->x;
            app_state->x = x;
            app_state->changed_s = app_state->watched_since_s = observation->now_s;
            app_state->tasks_at_x = app_state->watched_s = app_state->progress_s = 0;
        }
        app_state->seen_at = workload->steps;
        app_state->has_vacancy = app_state->has_old_shares = false;
        app_state->new_failures = 0;
    }
}

static void enqueue(Workload *workload, TaskPhase state)
{
    const Observation *observation = workload->observation;
    for (size_t i = 0; i < observation->task_count; i++) {
        const ObservedTask *task = &observation->tasks[i];
        bool is_held = observation->is_paused && task->state == PHASE_RUNNING;
        if ((is_held ? PHASE_WAITING : task->state) != state || task->app >= observation->app_count)
            continue;
        TaskQueue *queue = &g_array_index(workload->queues, TaskQueue, task->app);
        if (queue->count < MAX_QUEUED)
            queue->tasks[queue->count++] = task;
    }
}

static void update_queues(Workload *workload)
{
    g_array_set_size(workload->queues, workload->observation->app_count);
    for (size_t app = 0; app < workload->observation->app_count; app++)
        g_array_index(workload->queues, TaskQueue, app).count = 0;
    enqueue(workload, PHASE_WAITING);
    enqueue(workload, PHASE_READY);
}

void workload_update(Workload *workload, const PolicyGoal *goal, const Observation *observation)
{
    workload->goal = goal;
    workload->observation = observation;
    workload->card_count = MIN(observation->card_count, GOVERN_MAX_CARDS);
    workload->steps++;
    update_timing(workload);
    update_apps(workload);
    update_tasks(workload);
    update_cards(workload);
    update_queues(workload);
}
