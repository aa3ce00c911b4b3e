#include "optimize/live.h"

#include "optimize/live_round.h"
#include "optimize/search.h"

/* What a running job has gained and lost against running at the baseline throughout. Time that
 * cannot be priced, such as a pause or the start-up, is held to have gained and lost nothing. */

typedef struct {
    GArray *unpriced;
    Estimate saved_j, lost_s;
    bool paired; /* some of the work was priced by pairs */
} LiveLedger;

typedef struct {
    double setting;
    TunerRun spent;
} Entry;

static void live_ledger_init(LiveLedger *ledger)
{
    *ledger = (LiveLedger){.unpriced = g_array_new(FALSE, FALSE, sizeof(Entry))};
}

static void live_ledger_clear(LiveLedger *ledger)
{
    g_array_unref(ledger->unpriced);
}

/* Work that was done at a setting. It counts once it is priced. */
static void live_ledger_enter(LiveLedger *ledger, double setting, TunerRun spent)
{
    Entry entry = {setting, spent};
    if (setting != SEARCH_BASELINE)
        g_array_append_val(ledger->unpriced, entry);
}

static void add_saving(Estimate *total_j, double spent_j, Estimate saved_pct)
{
    total_j->mean += spent_j * saved_pct.mean / (100 - saved_pct.mean);
    total_j->low += spent_j * saved_pct.low / (100 - saved_pct.low);
    total_j->high += spent_j * saved_pct.high / (100 - saved_pct.high);
}

static void add_loss(Estimate *total_s, double spent_s, Estimate slowdown_pct)
{
    total_s->mean += spent_s * slowdown_pct.mean / (100 + slowdown_pct.mean);
    total_s->low += spent_s * slowdown_pct.low / (100 + slowdown_pct.low);
    total_s->high += spent_s * slowdown_pct.high / (100 + slowdown_pct.high);
}

static Estimate exactly(double value)
{
    return (Estimate){value, value, value};
}

/* Prices the work at the result's candidate by its pairs, and the rest by the search's forecast,
 * which adds nothing to the width of the intervals. */
static void live_ledger_price(LiveLedger *ledger, const Search *search, const TunerResult *result)
{
    for (size_t i = 0; i < ledger->unpriced->len; i++) {
        Entry entry = g_array_index(ledger->unpriced, Entry, i);
        Estimate saved_pct = result->energy_saved_pct, slowdown_pct = result->slowdown_pct;
        if (entry.setting != result->candidate) {
            SearchForecast forecast = search_forecast(search, entry.setting);
            saved_pct = exactly(100 * (1 - forecast.energy));
            slowdown_pct = exactly(100 * (forecast.time - 1));
        }
        add_saving(&ledger->saved_j, entry.spent.energy_j, saved_pct);
        add_loss(&ledger->lost_s, entry.spent.time_s, slowdown_pct);
    }
    ledger->paired |= result->pairs > 0;
    g_array_set_size(ledger->unpriced, 0);
}

/* To be cleared like the original. */
static LiveLedger live_ledger_copy(const LiveLedger *ledger)
{
    LiveLedger copy = *ledger;
    copy.unpriced = g_array_new(FALSE, FALSE, sizeof(Entry));
    g_array_append_vals(copy.unpriced, ledger->unpriced->data, ledger->unpriced->len);
    return copy;
}

#define SETTLE_S 0.05 /* for a new setting to take effect */

/* Shares by which windows of one setting may differ. */
#define STEADY 0.03  /* at the end of the start-up */
#define CHANGED 0.08 /* within a round, and while holding */

#define SLIGHT_PAUSE 0.02 /* of a window */
#define CAUTION 0.67      /* how far up its interval the time lost is taken to be */
#define FOLLOWING 0.125   /* the weight of a new window in what is expected while holding */

/* A job is silent after so many times its usual wait between reports, and at least so long. */
#define SILENT_STRETCHES 4.0
#define SILENT_S 0.25

/* The share of the job so far that a change may seem to cost before it is looked into. */
#define SUSPECT_SHARE 0.01

/* The next round comes after so many times the length of the last. */
#define REST_AFTER_NOTHING 8.0
#define REST_AFTER_SAVING 80.0
#define MOST_GROWTH 64.0 /* of windows, by rounds that follow one another */

enum {
    MAX_SETBACKS = 3,    /* so many setbacks in a row show that windows are too short */
    MOST_REJECTIONS = 6, /* without a saving between them */
};

struct Live {
    SearchGoal goal; /* without its settings */
    Search *search;
    double settle_s;
    double awaited_s; /* for settings to act, since the ledger's last entry */
    LiveOrder order;
    LiveCutter cutter;
    LiveRound round;
    LiveLedger ledger;
    TunerResult tuned;
    unsigned windows, rounds, rejections;

    double began_s, now_s, last_j, used_j;
    TunerRun entered; /* how much of the job the ledger has been shown */

    double growth;        /* of windows */
    double tolerance;     /* CHANGED, or more for a job that never holds that still */
    double usual_pause_s; /* a pause up to this long is part of the job's rhythm */
    double stretch_s;     /* of the last window */
    unsigned pauses, setbacks, unsteady, misses;
    LiveWindow previous; /* while starting */
    TunerRun held;       /* a unit of work at the setting being held */
    double changed_s;    /* for how long it has been unlike that */
    double suspect_s;    /* and how much longer it took meanwhile */
    double round_began_s, round_s, next_round_s;
};

static void order(Live *live, LivePhase phase, double setting)
{
    if (setting != live->order.setting)
        live_cutter_restart(&live->cutter, live->now_s, live->settle_s);
    live->order = (LiveOrder){setting, phase};
}

static void start_over(Live *live)
{
    live->previous.unit = (TunerRun){NAN, NAN};
    live->unsteady = 0;
    live->changed_s = live->suspect_s = 0;
    live->next_round_s = INFINITY;
    bool hopeless = !search_has_choice(live->search) || live->rejections >= MOST_REJECTIONS;
    live->held = (TunerRun){NAN, NAN};
    order(live, hopeless ? LIVE_HOLDING : LIVE_STARTING, SEARCH_BASELINE);
}

Live *live_new(const SearchGoal *goal, LiveTiming timing, double now_s)
{
    Live *live = g_new0(Live, 1);
    live->goal = *goal;
    live->goal.settings = NULL;
    live->search = search_new(goal);
    /* A sensor that is late by the lag on average has forgotten the old setting after twice it. */
    live->settle_s = SETTLE_S + 2 * fmax(timing.lag_s, 0);
    live->began_s = live->now_s = now_s;
    live->last_j = NAN;
    live->growth = 1;
    live->tolerance = CHANGED;
    live->tuned = live->round.result = tuner_result_without_pairs(
        search_has_choice(live->search) ? TUNER_UNFINISHED : TUNER_NOTHING_PROMISING);
    live_cutter_init(&live->cutter,
                     timing.least_window_s > 0 ? timing.least_window_s : LIVE_DEFAULT_WINDOW_S);
    live_ledger_init(&live->ledger);
    start_over(live);
    return live;
}

void live_free(Live *live)
{
    search_free(live->search);
    live_ledger_clear(&live->ledger);
    g_free(live);
}

static void lengthen_windows(Live *live, const LiveWindow *window, double factor)
{
    if (live->growth * factor > MOST_GROWTH)
        return;
    live->growth *= factor;
    live->cutter.least_s = factor * fmax(live->cutter.least_s, window->seconds - window->pause_s);
}

static void price(Live *live)
{
    live_ledger_price(&live->ledger, live->search, &live->round.result);
}

/* The pairs allow a winner that is perhaps a little over the limit. Spells at the baseline keep
 * the job as a whole within it. */
static double setting_to_hold(const Live *live)
{
    if (live->round.result.verdict != TUNER_SAVES)
        return SEARCH_BASELINE;
    Estimate lost = live->ledger.lost_s;
    double lost_s = lost.mean + CAUTION * (lost.high - lost.mean);
    double allowed_s = (live->now_s - live->began_s - lost_s) * live->goal.max_slowdown_pct / 100;
    return lost_s > allowed_s ? SEARCH_BASELINE : live->round.result.setting;
}

static TunerRun last_of_winner(const TunerPairs *pairs)
{
    return pairs->runs[pairs->count - (tuner_pairs_is_candidate(pairs->count - 1) ? 1 : 2)];
}

static void conclude(Live *live, const LiveWindow *window)
{
    price(live);
    live->tuned = live->round.result;
    live->rounds++;
    live->setbacks = 0;
    live->round_s = live->now_s - live->round_began_s;
    if (live->tuned.verdict == TUNER_SAVES) {
        live->misses = live->rejections = 0;
        live->held = last_of_winner(&live->round.pairs);
        live->next_round_s = live->now_s + REST_AFTER_SAVING * live->round_s;
    } else {
        live->held = (TunerRun){NAN, NAN};
        /* A near miss is worth another try at once; a run of them is not. */
        bool near_miss = ++live->misses < MAX_SETBACKS && live->tuned.pairs > 0;
        live->next_round_s = live->now_s + (near_miss ? 0 : REST_AFTER_NOTHING * live->round_s);
    }
    lengthen_windows(live, window, 2);
    order(live, LIVE_HOLDING, setting_to_hold(live));
}

static void follow_round(Live *live, const LiveWindow *window)
{
    switch (live->round.state) {
    case LIVE_ROUND_SEARCHING:
        order(live, LIVE_SEARCHING, live->round.setting);
        break;
    case LIVE_ROUND_CONFIRMING:
        order(live, LIVE_CONFIRMING, live->round.setting);
        break;
    case LIVE_ROUND_JUDGED:
        conclude(live, window);
        break;
    case LIVE_ROUND_DISTURBED:
        price(live);
        if (++live->setbacks > 1) {
            lengthen_windows(live, window, 2);
            live->tolerance += CHANGED / 4;
        }
        start_over(live);
        if (live->round.setting == SEARCH_BASELINE)
            live->previous = *window;
        break;
    }
}

static void await_steadiness(Live *live, const LiveWindow *window)
{
    double speeding = log(live->previous.unit.time_s / window->unit.time_s);
    /* A job that keeps varying without getting any faster is as steady as it will be. */
    double allowed = live->unsteady++ < 2 * MAX_SETBACKS ? STEADY : live->tolerance;
    bool steady = speeding < STEADY && live_difference(window->unit, live->previous.unit) < allowed;
    live->previous = *window;
    if (steady) {
        live->round_began_s = live->now_s - window->seconds;
        live_round_begin(&live->round, live->search, &live->goal, live->tolerance, window);
        follow_round(live, window);
    } else if (live->unsteady % (4 * MAX_SETBACKS) == 0) {
        lengthen_windows(live, window, 2);
    }
}

/* Watching the held setting costs nothing, and shows most changes of phase. A change is worth a
 * new round once it has lasted as long as a round takes, or sooner if the setting may be slowing
 * the job. That round prices the work done since the change. A slow drift is no change. */
static void hold(Live *live, const LiveWindow *window)
{
    if (live->order.setting != SEARCH_BASELINE) {
        if (live_difference(window->unit, live->held) > live->tolerance) {
            live->changed_s += window->seconds;
            live->suspect_s +=
                window->seconds * fmax(1 - live->held.time_s / window->unit.time_s, 0);
        } else {
            price(live);
            live->changed_s = live->suspect_s = 0;
            live->held.time_s += FOLLOWING * (window->unit.time_s - live->held.time_s);
            live->held.energy_j += FOLLOWING * (window->unit.energy_j - live->held.energy_j);
        }
    }
    /* Only a round that follows at once can count on the job being the same. */
    if (live->misses == 0 || live->misses >= MAX_SETBACKS)
        live->round.findings.count = 0;
    bool costly = known(live->goal.max_slowdown_pct) &&
                  live->suspect_s > SUSPECT_SHARE * (live->now_s - live->began_s);
    if (costly || live->changed_s > live->round_s || live->now_s >= live->next_round_s)
        start_over(live);
    else if (known(live->held.time_s))
        order(live, LIVE_HOLDING, setting_to_hold(live));
}

/* A window with a pause in it is measured again. If that keeps happening the pauses are regular,
 * and windows are made long enough to hold several. */
static bool is_usable(Live *live, const LiveWindow *window)
{
    if (!(window->unit.energy_j > 0)) {
        lengthen_windows(live, window, 2);
        return false;
    }
    if (window->pause_s <= fmax(live->usual_pause_s, SLIGHT_PAUSE * window->seconds)) {
        live->pauses = 0;
        return true;
    }
    if (++live->pauses >= MAX_SETBACKS) {
        live->pauses = 0;
        live->usual_pause_s = 2 * window->pause_s;
        live->cutter.least_s = fmax(live->cutter.least_s, 2 * window->seconds);
    }
    return false;
}

/* The job since the ledger's last entry, of which no more than `most_s` was work. */
static TunerRun work_since_entry(const Live *live, double most_s, double working_w)
{
    TunerRun since = {live->now_s - live->began_s - live->entered.time_s,
                      live->used_j - live->entered.energy_j};
    if (since.time_s <= most_s)
        return since;
    return (TunerRun){most_s, most_s * fmin(working_w, since.energy_j / most_s)};
}

static void pass_over(Live *live)
{
    live->entered = (TunerRun){live->now_s - live->began_s, live->used_j};
    live->awaited_s = 0;
}

static void enter(Live *live, const LiveWindow *window)
{
    /* A pause dilutes the window's own power. */
    TunerRun working = known(live->held.time_s) ? live->held : window->unit;
    double power_w = working.energy_j / working.time_s;
    /* Settling and the wait for a report come before a window. Any more than that was a pause. */
    double most_s = window->pause_s > live->usual_pause_s
                        ? window->seconds - window->pause_s
                        : 1.5 * window->seconds + live->settle_s + live->awaited_s;
    if (window->unit.energy_j > 0)
        live_ledger_enter(&live->ledger, live->order.setting,
                          work_since_entry(live, most_s, power_w));
    pass_over(live);
}

static void advance(Live *live, double now_s)
{
    LiveWindow window;
    live->now_s = fmax(live->now_s, now_s);
    if (!live_cutter_advance(&live->cutter, live->now_s, &window))
        return;
    live->windows++;
    live->stretch_s = window.stretch_s;
    enter(live, &window);
    if (!is_usable(live, &window))
        return;
    if (live->order.phase == LIVE_STARTING) {
        await_steadiness(live, &window);
    } else if (live->order.phase == LIVE_HOLDING) {
        hold(live, &window);
    } else {
        live_round_add(&live->round, &window);
        follow_round(live, &window);
    }
}

/* Work that prints no progress was never measured, so it runs at the baseline. The window that
 * holds the silence counts as paused. */
static LiveOrder order_in_force(const Live *live)
{
    double silent_s = live->now_s - fmax(live->cutter.mark_s, live->cutter.burst.at_s);
    bool silent =
        silent_s > fmax(SILENT_STRETCHES * live->stretch_s, SILENT_S) + live->usual_pause_s;
    return silent ? (LiveOrder){SEARCH_BASELINE, live->order.phase} : live->order;
}

LiveOrder live_energy(Live *live, double now_s, double energy_j)
{
    if (energy_j > live->last_j)
        live->used_j += energy_j - live->last_j;
    if (known(energy_j))
        live->last_j = energy_j;
    advance(live, now_s);
    live_cutter_energy(&live->cutter, live->now_s, energy_j);
    return order_in_force(live);
}

LiveOrder live_progress(Live *live, double now_s, double count)
{
    advance(live, now_s);
    live_cutter_progress(&live->cutter, live->now_s, count);
    return order_in_force(live);
}

void live_await(Live *live, double now_s)
{
    if (live->cutter.settled)
        return;
    live->awaited_s += fmax(now_s + live->settle_s - live->cutter.steady_s, 0);
    live->cutter.steady_s = now_s + live->settle_s;
}

LiveOrder live_limit(Live *live, double limit)
{
    live->order.setting = search_limit(live->search, limit, live->order.setting);
    live->round.setting = search_limit(live->search, limit, live->round.setting);
    live->round.winner = search_limit(live->search, limit, live->round.winner);
    return order_in_force(live);
}

LiveOrder live_reject(Live *live, double now_s)
{
    live->now_s = fmax(live->now_s, now_s);
    double setting = live->order.setting;
    if (setting == SEARCH_BASELINE)
        return live->order;
    pass_over(live);
    search_exclude(live->search, setting);
    live->rejections++;
    if (live->order.phase == LIVE_SEARCHING) {
        live_round_skip(&live->round);
        follow_round(live, &live->previous);
        return live->order;
    }
    price(live);
    if (live->rounds == 0 || live->tuned.setting == setting)
        live->tuned = tuner_result_without_pairs(TUNER_FAILED);
    start_over(live);
    return live->order;
}

static Estimate share_pct(Estimate part, double whole, double sign)
{
    if (!(whole > 0))
        return (Estimate){NAN, NAN, NAN};
    return (Estimate){100 * part.mean / (whole + sign * part.mean),
                      100 * part.low / (whole + sign * part.low),
                      100 * part.high / (whole + sign * part.high)};
}

LiveResult live_result(const Live *live)
{
    LiveLedger total = live_ledger_copy(&live->ledger);
    /* What follows the last report may be no work at all. */
    double tail_s = live->cutter.mark_s - live->began_s - live->entered.time_s;
    if (tail_s > 0 && known(live->held.time_s))
        live_ledger_enter(&total, live->order.setting,
                          work_since_entry(live, tail_s, live->held.energy_j / live->held.time_s));
    live_ledger_price(&total, live->search, &live->round.result);
    live_ledger_clear(&total);
    if (!total.paired)
        total.saved_j.low = total.saved_j.high = total.lost_s.low = total.lost_s.high = NAN;
    return (LiveResult){
        .tuned = live->tuned,
        .phase = live->order.phase,
        .windows = live->windows,
        .rounds = live->rounds,
        .job_saved_j = total.saved_j,
        .job_saved_pct = share_pct(total.saved_j, live->used_j, 1),
        .job_slowdown_pct = share_pct(total.lost_s, live->now_s - live->began_s, -1),
    };
}
