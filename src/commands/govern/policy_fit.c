/* The client starts any task whose share still fits on a card, and any running task may end first.
 * So the memory needed is that of the heaviest set, of the tasks running and about to start, whose
 * shares add up to one at most. */
#include "commands/govern/policy_state.h"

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

void policy_line_up(Policy *policy)
{
    g_array_set_size(policy->lines, policy->observation->app_count);
    for (size_t app = 0; app < policy->observation->app_count; app++)
        g_array_index(policy->lines, Line, app).count = 0;
    join_line(policy, PHASE_WAITING);
    join_line(policy, PHASE_READY);
}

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

static void add_item(Policy *policy, const Peak *peak, Outlook outlook, Item item)
{
    Reserve reserve = peaks_reserve(policy->peaks, peak);
    item.mib = outlook == OUTLOOK_RAISE ? reserve.wary_mib : reserve.likely_mib;
    size_t place = policy->items->len;
    g_array_set_size(policy->items, place + 1);
    Item *items = &g_array_index(policy->items, Item, 0);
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

static void gather(Policy *policy, const PolicyOrder *orders, Outlook outlook, int only,
                   size_t card)
{
    const Observation *observation = policy->observation;
    g_array_set_size(policy->items, 0);
    for (size_t i = 0; i < policy->running->len; i++) {
        const Track *track = policy->running->pdata[i];
        unsigned app = track->task->app, x = held_x(policy, orders, track);
        bool may_move = track->task->card < 0 ||
                        (orders[app].x != observation->apps[app].x && !observation->shares_linger);
        bool is_here = track->card == (int)card;
        if (!is_here && !(may_move && policy_has_bit(observation->apps[app].cards, card)))
            continue;
        bool counts = can_help(policy, orders, app, only) && x <= orders[app].x;
        add_item(policy, is_here ? track->peak : policy_peak(policy, card, track->task), outlook,
                 (Item){.x = x, .app = app, .counts = counts});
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
            add_item(policy, peak, outlook, item);
        }
        /* Tasks may arrive and start between two observations. They are taken to be like the
         * latest. */
        const ObservedTask *latest = line->count < starts ? latest_task(policy, app) : NULL;
        for (size_t i = line->count; latest && i < MIN(starts, line->count + item.x); i++)
            add_item(policy, policy_peak(policy, card, latest), outlook, item);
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

Excess policy_excess(Policy *policy, const PolicyOrder *orders, Outlook outlook, int app)
{
    for (size_t card = 0; card < policy->card_count; card++) {
        double budget_mib = policy->rooms[card].budget_mib;
        if (!known(budget_mib) && outlook != OUTLOOK_RAISE)
            continue;
        gather(policy, orders, outlook, app, card);
        Search search = {(const Item *)policy->items->data, policy->items->len, {.app = -1}};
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
unsigned policy_safe_x(Policy *policy, size_t app)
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

GArray *policy_new_items(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Item));
}
