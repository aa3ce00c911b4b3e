#include "commands/govern/policy_state.h"

enum { RETRY_ROUNDS = 6, MOST_DOUBLINGS = 4, ROUNDS_BEFORE_LOWER_TRIAL = 4 };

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
    pace->retries = is_retry ? MIN(pace->retries + 1, MOST_DOUBLINGS) : 0;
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

void policy_climb(Policy *policy, size_t app, PolicyOrder *orders)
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
