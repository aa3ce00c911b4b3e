#include "commands/govern/policy.h"

/* The nearest allowed X on one side of `x`, or 0. */

static unsigned policy_below(const ObservedApp *app, unsigned x)
{
    for (unsigned lower = MIN(x, GOVERN_MAX_X + 1); lower-- > 1;)
        if (policy_has_bit(app->allowed, lower))
            return lower;
    return 0;
}

static unsigned policy_above(const ObservedApp *app, unsigned x)
{
    for (unsigned higher = x + 1; higher <= GOVERN_MAX_X; higher++)
        if (policy_has_bit(app->allowed, higher))
            return higher;
    return 0;
}

G_GNUC_PRINTF(3, 4)
static void policy_order(PolicyOrder *order, unsigned x, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    order->x = x;
    g_vsnprintf(order->reason, sizeof order->reason, format, arguments);
    va_end(arguments);
}

/* Fitting in memory. The client starts any task whose share still fits on a card, and any running
 * task may end first. So the memory needed is that of the heaviest set, of the tasks running and
 * about to start, whose shares add up to one at most. */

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

enum { WHOLE = 720720 }; /* a card's shares: every X up to GOVERN_MAX_X divides it */
enum { MOST_ROUNDS = 3 };

static const double NOW_PATIENCES = 0.05, SOON_PATIENCES = 0.4;

typedef struct {
    double mib;
    unsigned x, app;
    bool counts; /* a set with this task in it can be helped by an order */
} Item;

typedef struct {
    const Item *items; /* by X, then the heaviest first */
    size_t count;
    Excess worst;
} Search;

static unsigned x_of(const PolicyOrder *order)
{
    return CLAMP(order->x, 1, GOVERN_MAX_X);
}

static unsigned held_x(const Policy *policy, const PolicyOrder *orders, const Track *track)
{
    return policy->observation->shares_linger ? MIN(track->x, GOVERN_MAX_X)
                                              : x_of(&orders[track->task->app]);
}

/* How many of an app's tasks could start within the outlook. */
static size_t count_starts(const Policy *policy, const PolicyOrder *orders, Outlook outlook,
                           size_t app)
{
    double horizon_s =
        policy_reaction_s(policy) +
        policy->goal->patience_s * (outlook == OUTLOOK_NOW ? NOW_PATIENCES : SOON_PATIENCES);
    guint32 cards = policy->observation->apps[app].cards;
    gint64 share = WHOLE / x_of(&orders[app]), vacant = 0, ending = 0, largest = share, slots = 0;
    for (size_t card = 0; card < policy->card_count; card++) {
        if (!policy_has_bit(cards, card))
            continue;
        gint64 spare = WHOLE;
        for (size_t i = 0; i < policy->running->len; i++) {
            const Track *track = policy->running->pdata[i];
            if (track->card != (int)card)
                continue;
            int held = WHOLE / held_x(policy, orders, track);
            spare -= held;
            largest = MAX(largest, held);
            ending += policy_remaining_s(track) <= horizon_s ? held : 0;
        }
        /* Tasks that a lower X pre-empts come back first, unless another app's overtake them. */
        vacant += policy->paces->len == 1 ? spare : MAX(0, spare);
        slots += WHOLE / share;
    }
    double length_s = policy_pace(policy, app)->length_s;
    int rounds = length_s > 0 ? (int)MIN(horizon_s / length_s, MOST_ROUNDS) : 0;
    rounds += outlook == OUTLOOK_RAISE;
    gint64 unforeseen = outlook == OUTLOOK_NOW ? largest : 2 * largest;
    return MAX(0, vacant + MAX(ending, unforeseen)) / share + rounds * slots;
}

static void add_item(GArray *list, Policy *policy, const Peak *peak, Outlook outlook, Item item)
{
    Reserve reserve = peaks_reserve(policy->peaks, peak);
    item.mib = outlook == OUTLOOK_RAISE ? reserve.wary_mib : reserve.likely_mib;
    size_t place = list->len;
    g_array_set_size(list, place + 1);
    Item *items = &g_array_index(list, Item, 0);
    for (; place > 0; place--) {
        const Item *before = &items[place - 1];
        if (before->x < item.x || (before->x == item.x && before->mib >= item.mib))
            break;
        items[place] = *before;
    }
    items[place] = item;
}

static bool can_help(const Policy *policy, const PolicyOrder *orders, size_t app, int only)
{
    return only >= 0 ? app == (size_t)only
                     : policy_below(&policy->observation->apps[app], orders[app].x) > 0;
}

static const ObservedTask *latest_task(const Policy *policy, size_t app)
{
    const Line *line = &g_array_index(policy->lines, Line, app);
    if (line->count > 0)
        return line->tasks[line->count - 1];
    const Track *youngest = policy_youngest(policy, app);
    return youngest ? youngest->task : NULL;
}

static void gather(GArray *items, Policy *policy, const PolicyOrder *orders, Outlook outlook,
                   int only, size_t card)
{
    const Observation *observation = policy->observation;
    g_array_set_size(items, 0);
    for (size_t i = 0; i < policy->running->len; i++) {
        const Track *track = policy->running->pdata[i];
        unsigned app = track->task->app, x = held_x(policy, orders, track);
        bool may_move = track->task->card < 0 ||
                        (orders[app].x != observation->apps[app].x && !observation->shares_linger);
        bool is_here = track->card == (int)card;
        if (!is_here && !(may_move && policy_has_bit(observation->apps[app].cards, card)))
            continue;
        bool counts = can_help(policy, orders, app, only) && x <= orders[app].x;
        add_item(items, policy, is_here ? track->peak : policy_peak(policy, card, track->task),
                 outlook, (Item){.x = x, .app = app, .counts = counts});
    }
    for (size_t app = 0; app < observation->app_count; app++) {
        const Line *line = &g_array_index(policy->lines, Line, app);
        if (!policy_has_bit(observation->apps[app].cards, card))
            continue;
        size_t starts = count_starts(policy, orders, outlook, app);
        Item item = {0, x_of(&orders[app]), app, can_help(policy, orders, app, only)};
        const Peak *peak = NULL;
        for (size_t i = 0; i < line->count; i++) {
            const ObservedTask *task = line->tasks[i];
            /* Of tasks that were pre-empted, any may be the first to come back. */
            if (i >= starts && task->state == PHASE_READY)
                break;
            if (!peak || !g_str_equal(peak->class_name, task->class_name))
                peak = policy_peak(policy, card, task);
            add_item(items, policy, peak, outlook, item);
        }
        /* Tasks may arrive and start between two observations. They are taken to be like the
         * latest. */
        const ObservedTask *latest = line->count < starts ? latest_task(policy, app) : NULL;
        for (size_t i = line->count; latest && i < MIN(starts, line->count + item.x); i++)
            add_item(items, policy, policy_peak(policy, card, latest), outlook, item);
    }
}

/* Tries each number of the heaviest tasks of each share. `blamed` is the heaviest for its share of
 * those that count. */
static void search_sets(Search *search, size_t first, int spare, Excess set, const Item *blamed)
{
    if (blamed && set.need_mib > search->worst.need_mib) {
        search->worst = set;
        search->worst.app = (int)blamed->app;
    }
    if (first == search->count)
        return;
    size_t end = first;
    while (end < search->count && search->items[end].x == search->items[first].x)
        end++;
    search_sets(search, end, spare, set, blamed);
    int share = WHOLE / search->items[first].x;
    const Item *lighter = &search->items[first], *last = &search->items[end];
    for (const Item *item = lighter; item < last && spare >= share; item++) {
        spare -= share;
        set.tasks++;
        /* Where none of the heaviest counts, the heaviest that does may take the last place. */
        while (!blamed && lighter < last && !lighter->counts)
            lighter++;
        if (!blamed && lighter < last && lighter != item) {
            Excess swapped = set;
            swapped.need_mib += lighter->mib;
            search_sets(search, end, spare, swapped, lighter);
        }
        set.need_mib += item->mib;
        if (item->counts && (!blamed || item->mib * item->x > blamed->mib * blamed->x))
            blamed = item;
        search_sets(search, end, spare, set, blamed);
    }
}

/* Only sets with a task of `app` count, unless it is -1. */
static Excess policy_excess(Policy *policy, const PolicyOrder *orders, Outlook outlook, int app)
{
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(Item));
    for (size_t card = 0; card < policy->card_count; card++) {
        double budget_mib = policy->rooms[card].budget_mib;
        if (!known(budget_mib) && outlook != OUTLOOK_RAISE)
            continue;
        gather(items, policy, orders, outlook, app, card);
        Search search = {(const Item *)items->data, items->len, {.app = -1}};
        search_sets(&search, 0, WHOLE, (Excess){.card = card}, NULL);
        if (search.worst.app >= 0 && !(search.worst.need_mib <= budget_mib))
            return search.worst;
    }
    return (Excess){.app = -1};
}

/* Of the tasks that have ended, or of the others; unknown if there is none to go by. */
static double largest_mib(Policy *policy, size_t app, size_t card, bool ended)
{
    const Observation *observation = policy->observation;
    Peak *peak = NULL;
    double mib = 0;
    policy->weighings++;
    for (size_t i = 0; i < observation->task_count; i++) {
        const ObservedTask *task = &observation->tasks[i];
        if (task->app != app ||
            (task->state == PHASE_DONE || task->state == PHASE_FAILED) != ended ||
            (peak && g_str_equal(task->class_name, peak->class_name)))
            continue;
        peak = policy_peak(policy, card, task);
        if (peak->weighed_at != policy->weighings)
            mib = fmax(mib, peaks_reserve(policy->peaks, peak).likely_mib);
        peak->weighed_at = policy->weighings;
    }
    return mib > 0 ? mib : NAN;
}

/* If no task takes more of the budget than of the shares, every mix fits, in any order. With
 * nothing to go by, the X in force is as safe as it was. */
static unsigned policy_safe_x(Policy *policy, size_t app)
{
    const ObservedApp *seen = &policy->observation->apps[app];
    const Pace *pace = policy_pace(policy, app);
    double safe_x = pace->barred_x > 0 ? pace->barred_x - 1 : GOVERN_MAX_X;
    for (size_t card = 0; card < policy->card_count; card++) {
        if (!policy_has_bit(seen->cards, card))
            continue;
        /* When the queue has run dry, its next tasks will be like its last. */
        double mib = largest_mib(policy, app, card, false);
        mib = known(mib) ? mib : largest_mib(policy, app, card, true);
        double x = policy->rooms[card].budget_mib / mib;
        safe_x = MIN(safe_x, known(x) ? x : seen->x);
    }
    return (unsigned)MAX(1, safe_x);
}

/* Backing off from trouble that was not foreseen. */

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

static void policy_back_off(Policy *policy, size_t app, PolicyOrder *order)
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
static void policy_choose_restart(Policy *policy, size_t app, PolicyOrder *order)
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

/* Hill climbing: of the values of X that fit, it moves to the one that does the most work. */

enum { RETRY_ROUNDS = 6, MOST_RETRY_DOUBLINGS = 4, ROUNDS_BEFORE_LOWER_TRIAL = 4 };

static const double LEAST_GAIN = 0.01;  /* that is worth a higher X, and worth a change */
static const double TRIAL_GAIN = 0.02;  /* that a trial must have a fair chance of finding */
static const double TRIAL_ROUNDS = 0.6; /* of whole tasks at X before it is judged */
static const double MEASURED_ROUNDS = 0.5;
static const double SURE_ERRORS = 0.5;

typedef struct {
    Policy *policy;
    size_t index;
    const ObservedApp *app;
    Pace *pace;
    PolicyOrder *orders;
    CostKind cost;
} Climb;

static double rounds_at(const Climb *climb, unsigned x)
{
    return throughput_tasks(climb->pace->throughput, climb->cost, x) / x;
}

static Gain gain_at(const Climb *climb, unsigned x)
{
    return throughput_gain(climb->pace->throughput, climb->cost, climb->app->x, x);
}

static const char *unit(const Climb *climb)
{
    return climb->cost == COST_ENERGY ? "kWh" : "hour";
}

static const char *fit_words(const Climb *climb, unsigned x)
{
    return x > climb->app->x ? ", and the next tasks fit in memory" : "";
}

/* A card without an energy counter is judged by time. */
static CostKind choose_cost(const Policy *policy, const ObservedApp *app)
{
    for (size_t card = 0; card < policy->card_count && policy->goal->least_energy; card++)
        if (policy_has_bit(app->cards, card) && known(policy->observation->cards[card].energy_j))
            return COST_ENERGY;
    return COST_TIME;
}

static bool can_move(const Climb *climb, unsigned x)
{
    if (x < climb->app->x)
        return policy_can_preempt_cheaply(climb->policy, climb->index);
    const Pace *pace = climb->pace;
    bool has_work = g_array_index(climb->policy->lines, Line, climb->index).count > 0;
    bool is_full = !pace->has_vacancy && policy_youngest(climb->policy, climb->index);
    if (!is_full || !has_work || (pace->barred_x > 0 && x >= pace->barred_x))
        return false;
    climb->orders[climb->index].x = x;
    Excess excess = policy_excess(climb->policy, climb->orders, OUTLOOK_RAISE, (int)climb->index);
    climb->orders[climb->index].x = climb->app->x;
    return excess.app < 0;
}

/* A lower X wins a tie, as it needs less memory, but only at the end of a trial. */
static double merit(const Climb *climb, unsigned x)
{
    Gain gain = gain_at(climb, x);
    if (x < climb->app->x && climb->pace->on_trial)
        return gain.mean + LEAST_GAIN / 2;
    return gain.mean - SURE_ERRORS * gain.error - LEAST_GAIN;
}

/* The best X that has been measured, or lies below one that has, and that can be had; or 0. */
static unsigned find_better(const Climb *climb)
{
    double merits[GOVERN_MAX_X + 1] = {0};
    bool is_below_measured = false;
    for (unsigned x = GOVERN_MAX_X; x >= 1; x--) {
        bool is_measured = rounds_at(climb, x) >= MEASURED_ROUNDS;
        is_below_measured |= is_measured;
        if (x != climb->app->x && policy_has_bit(climb->app->allowed, x) &&
            (x > climb->app->x ? is_below_measured : is_measured))
            merits[x] = merit(climb, x);
    }
    for (unsigned most = GOVERN_MAX_X;;) {
        unsigned best = 0;
        for (unsigned x = 1; x <= most; x++)
            if (merits[x] > merits[best])
                best = x;
        if (best < climb->app->x || can_move(climb, best))
            return best;
        most = best - 1;
    }
}

static bool try_neighbour(const Climb *climb, unsigned x)
{
    if (x == 0)
        return false;
    Pace *pace = climb->pace;
    double now_s = climb->policy->observation->now_s;
    bool is_retry = rounds_at(climb, x) >= MEASURED_ROUNDS;
    Gain gain = gain_at(climb, x);
    if (gain.mean + gain.error < TRIAL_GAIN || (is_retry && now_s < pace->retry_s) ||
        !can_move(climb, x))
        return false;
    pace->retries = is_retry ? MIN(pace->retries + 1, MOST_RETRY_DOUBLINGS) : 0;
    pace->retry_s =
        now_s + ldexp(RETRY_ROUNDS * policy_round_s(climb->policy, pace), (int)pace->retries);
    pace->on_trial = true;
    policy_order(&climb->orders[climb->index], x,
                 "a trial: work per %s could change by %+.0f%% to %+.0f%%%s", unit(climb),
                 100 * expm1(gain.mean - gain.error), 100 * expm1(gain.mean + gain.error),
                 fit_words(climb, x));
    return true;
}

static bool move_to_better(const Climb *climb, unsigned x)
{
    if (!can_move(climb, x))
        return false;
    Gain gain = gain_at(climb, x);
    policy_order(&climb->orders[climb->index], x,
                 "work per %s is %+.1f%% at %u (standard error %.1f%%)%s", unit(climb),
                 100 * expm1(gain.mean), x, 100 * gain.error, fit_words(climb, x));
    climb->pace->on_trial = false;
    return true;
}

static bool move(const Climb *climb)
{
    Pace *pace = climb->pace;
    unsigned x = climb->app->x;
    bool has_measured = pace->tasks_at_x >= TRIAL_ROUNDS * x;
    if (pace->on_trial && !has_measured)
        return false;
    unsigned better = find_better(climb);
    if (better > x || (better > 0 && has_measured))
        return move_to_better(climb, better);
    pace->on_trial = false;
    if (!has_measured)
        return false;
    return try_neighbour(climb, policy_above(climb->app, x)) ||
           (pace->tasks_at_x >= ROUNDS_BEFORE_LOWER_TRIAL * x &&
            try_neighbour(climb, policy_below(climb->app, x)));
}

static void policy_climb(Policy *policy, size_t app, PolicyOrder *orders)
{
    const Observation *observation = policy->observation;
    Pace *pace = policy_pace(policy, app);
    double calm_s = observation->now_s - MAX(pace->changed_s, policy->unsure_s);
    if (calm_s <= 0 || calm_s < policy->goal->patience_s || pace->has_old_shares)
        return;
    Climb climb = {policy, app,    &observation->apps[app],
                   pace,   orders, choose_cost(policy, &observation->apps[app])};
    if (move(&climb))
        pace->changed_s = observation->now_s;
}

static void enter_allowed(const ObservedApp *app, PolicyOrder *order)
{
    if (app->x >= 1 && app->x <= GOVERN_MAX_X && policy_has_bit(app->allowed, app->x))
        return;
    unsigned x = policy_below(app, app->x) ? policy_below(app, app->x) : policy_above(app, app->x);
    if (x > 0)
        policy_order(order, x, "--min-x, --max-x or taskXDF.cfg rules out %u", app->x);
}

static void make_fit(Policy *policy, PolicyOrder *orders, Outlook outlook)
{
    for (Excess excess; (excess = policy_excess(policy, orders, outlook, -1)).app >= 0;) {
        if (outlook == OUTLOOK_SOON && !policy_can_preempt_cheaply(policy, excess.app))
            return;
        PolicyOrder *order = &orders[excess.app];
        double budget_mib = MAX(0, policy->rooms[excess.card].budget_mib);
        policy_order(order, policy_below(&policy->observation->apps[excess.app], order->x),
                     "%u of the running and next tasks could need %s, and GPU %d has %s for them",
                     excess.tasks, units_bytes(excess.need_mib * BYTES_PER_MIB).text,
                     policy->observation->gpu_index[excess.card],
                     units_bytes(budget_mib * BYTES_PER_MIB).text);
    }
}

static void steer(Policy *policy, size_t app, PolicyOrder *orders)
{
    policy_back_off(policy, app, &orders[app]);
    policy_choose_restart(policy, app, &orders[app]);
    if (orders[app].x != policy->observation->apps[app].x)
        policy_pace(policy, app)->on_trial = false;
    else if (orders[app].restart < 0)
        policy_climb(policy, app, orders);
}

void policy_step(Policy *policy, const PolicyGoal *goal, const Observation *observation,
                 PolicyOrder *orders)
{
    workload_update(policy, goal, observation);
    bool is_cheap = false;
    for (size_t app = 0; app < observation->app_count; app++) {
        orders[app] = (PolicyOrder){.x = observation->apps[app].x, .restart = -1};
        enter_allowed(&observation->apps[app], &orders[app]);
        is_cheap |= policy_can_preempt_cheaply(policy, app);
    }
    make_fit(policy, orders, OUTLOOK_NOW);
    if (is_cheap)
        make_fit(policy, orders, OUTLOOK_SOON);
    for (size_t app = 0; app < observation->app_count; app++) {
        if (policy_above(&observation->apps[app], 0))
            steer(policy, app, orders);
        orders[app].safe_x = policy_safe_x(policy, app);
    }
}
