#include "optimize/live_server.h"

#include "optimize/live_choice.h"
#include "optimize/live_segment.h"
#include "optimize/server_model.h"

/* The baseline gets this share of the time for each share of the limit that is in doubt. */
static const double BASELINE_PER_DOUBT = 0.4, LEAST_BASELINE = 0.025, MOST_BASELINE = 0.25,
                    USUAL_LIMIT = 0.05;

/* A setting must keep the limit with so many deviations of bad luck. */
static const double CAUTION = 0.3, TRIAL_LUCK = 2;

/* Where the only other choice is the baseline, a setting may ask so much more of the tail. */
static const double COARSE_SLACK = 1.2;

/* The setting follows the load, but not more often than this. */
static const double CHANGE_EVERY_S = 2, LEAST_PROMISE = 0.005, WORTH_A_CHANGE = 0.004;

/* After so long at the baseline for a queue or for want of pages, older windows are of no use. */
static const double STALE_S = 10;

/* What the model itself may be wrong by, as a share of a slowdown and of a saving. */
static const double SLOWDOWN_DOUBT = 0.08, SAVING_DOUBT = 0.04;

/* A server that has restarted may not be what it was. */
static const double AFTER_BREAK_S = 3;

/* Under a bound on latency the depth grows, at first by so much a second. */
static const double FIRST_REACH = 0.04, REACH_PER_S = 0.008, RETREAT = 0.75, PATIENCE_S = 300;

LiveServer *live_server_new(void)
{
    LiveServer *server = g_new0(LiveServer, 1);
    server->misfit = 1.3;
    server->reach = FIRST_REACH;
    server->late_depth = INFINITY;
    return server;
}

void live_server_free(LiveServer *server)
{
    while (server->pages.length > 0)
        g_free(g_queue_pop_head(&server->pages));
    g_free(server);
}

void live_page(Live *live, const ServerCounts *counts)
{
    ServerCounts *copy = g_new(ServerCounts, 1);
    *copy = *counts;
    g_queue_push_tail(&live->server->pages, copy);
    server_queue_add(&live->server->queue, counts);
    if (!counts->is_after_break)
        return;
    live->server->broke_s = counts->at_s;
    live->server->waiting_s = -INFINITY;
}

static double objective_at(const Live *live, unsigned choice)
{
    const double *spent = live->account.spent.amount;
    LiveLevel ratio = live->server->served->curve[choice];
    double watts = exp(live->server->load.points[POINT_POWER].value);
    LiveLoad load = {spent[LIVE_TIME] / spent[LIVE_WORK], 1, watts,
                     live_account_pace(&live->account).mean};
    double idle_j = server_idle_saved_w(&live->server->idle).mean * live_depth(live, choice) *
                    (load.time_s - 1);
    return live_objective(&live->terms, &load, exp(ratio.work.mean),
                          watts * exp(ratio.work.mean + ratio.power.mean) - idle_j);
}

/* No request is knowingly slowed by more than the limit, whatever the account has to spare. */
static bool is_affordable(const Live *live, unsigned choice, double allowance)
{
    LiveFigure work = live->server->served->curve[choice].work;
    return live->allowed[choice] && expm1(work.mean) <= allowance &&
           !is_above(100 * expm1(work.mean + CAUTION * work.doubt), live->terms.max_slowdown_pct);
}

/* Even the mildest setting may be far from the baseline, and only a trial shows what it costs. */
static unsigned mildest_trial(const Live *live, const LiveStanding *standing, double allowance,
                              double reach)
{
    const LiveServer *server = live->server;
    unsigned baseline = live->phases.baseline, mildest = baseline;
    while (mildest > 0 && (mildest == baseline || !live->allowed[mildest]))
        mildest--;
    if (!live->allowed[mildest] || (live_depth(live, mildest) > reach && server->retreats > 1))
        return baseline;
    LiveFigure work = server->served->curve[mildest].work;
    bool may_gain = objective_at(live, mildest) < 1 - LEAST_PROMISE;
    if (live->pairs > 0 && may_gain &&
        expm1(work.mean) <= fmin(COARSE_SLACK * allowance, live_allowance(live, standing)) &&
        !is_above(100 * expm1(work.mean), live->terms.max_slowdown_pct))
        return mildest;
    double limit = live->terms.max_slowdown_pct / 100;
    double most_s =
        (expm1(work.mean + 2 * work.doubt) - limit) * SPELL_WINDOWS * server_window_s(live);
    bool is_due = server->is_in_spell
                      ? !server->has_entry
                      : live->spell_s == 0 ||
                            live->now_s - live->spell_s > (live->spell_s - live->began_s) / 2;
    bool is_doubted = !is_above(expm1(work.mean - TRIAL_LUCK * work.doubt), limit) &&
                      (may_gain || live->pairs < TUNER_LEAST_PAIRS);
    return is_due && is_doubted && !is_above(most_s, standing->balance_s) ? mildest : baseline;
}

static unsigned choose(const Live *live, const LiveSample *sample)
{
    const LiveServer *server = live->server;
    LiveStanding standing = live_standing(live);
    unsigned best = live->phases.baseline;
    if (standing.balance_s < 0 ||
        is_above(100 * server_ledger_slowdown(&server->ledger).mean, live->terms.max_slowdown_pct))
        return best;
    double allowance = live_allowance(live, &standing), least = 1 - LEAST_PROMISE;
    double bearable = server_tail_bears(&server->tail, live->terms.max_slowdown_pct / 100);
    allowance = live->spec.is_batch ? allowance : min_known(allowance, bearable);
    double reach = known(sample->lateness) ? server->reach : 1;
    double deepest = live_deepest_trial(live, server->direct);
    for (unsigned i = live->phases.baseline; i-- > 0 && live_depth(live, i) <= reach;) {
        if (live_depth(live, i) > deepest && !live_is_baseline(live, best))
            break;
        if (!is_affordable(live, i, allowance) || objective_at(live, i) >= least)
            continue;
        least = objective_at(live, i);
        best = i;
    }
    if (live_is_baseline(live, best))
        return mildest_trial(live, &standing, allowance, reach);
    bool may_stay = !live_is_baseline(live, live->choice) &&
                    live_depth(live, live->choice) <= reach &&
                    is_affordable(live, live->choice, allowance);
    return may_stay && objective_at(live, live->choice) < least + WORTH_A_CHANGE ? live->choice
                                                                                 : best;
}

static void order(Live *live, unsigned choice)
{
    if (choice == live->choice)
        return;
    live_segment_close(live, NULL, choice, live->server->served);
    live->choice = choice;
    live->chosen_s = live->now_s;
    live->last_tried = live_is_baseline(live, choice) ? live->last_tried : choice;
}

static double longest_spell_s(const Live *live)
{
    double limit =
        known(live->terms.max_slowdown_pct) ? live->terms.max_slowdown_pct / 100 : USUAL_LIMIT;
    double share =
        BASELINE_PER_DOUBT * live->server->served->curve[live->last_tried].work.doubt / limit;
    if (live->server->must_check || server_unseen_is_suspected(&live->server->unseen))
        return 0;
    return fmin(live->server->window_s * (1 / CLAMP(share, LEAST_BASELINE, MOST_BASELINE) - 1),
                live->spell_s - fmax(live->began_s, live->server->changed_s));
}

static void end_spell(Live *live)
{
    LiveServer *server = live->server;
    server->is_in_spell = false;
    server->baseline = (ServerSlice){0};
    server->rested_s = live->now_s;
    order(live, live->phases.baseline);
}

static void watch_baseline(Live *live, const LiveSample *sample)
{
    LiveServer *server = live->server;
    if (!server_has_measured(&server->baseline, server_window_s(live) / 2 + LEAST_WINDOW_S / 2))
        return;
    if (server_has_measured(&server->spell, LEAST_WINDOW_S)) {
        server_learn(live);
        server_follow_load(live, &server->load);
    }
    server->spell = (ServerSlice){0};
    server->window_s = known(server->rested_s) ? live->now_s - server->rested_s : server->window_s;
    server->rested_s = NAN;
    unsigned choice = choose(live, sample);
    if (live_is_baseline(live, choice)) {
        live->held = live->now_s > live->chosen_s + 2 * STALE_S ? SEARCH_BASELINE : live->held;
        return;
    }
    server->is_in_spell = true;
    server->has_entry = server->must_check = false;
    server->earlier = (ServerPoint){0};
    server->latest = (ServerSlice){0};
    server->last_change = 0;
    live->spell_s = live->now_s;
    order(live, choice);
}

static void watch_spell(Live *live, const LiveSample *sample)
{
    LiveServer *server = live->server;
    if (!server->has_entry &&
        server_has_measured(&server->spell, SPELL_WINDOWS * server_window_s(live) / 2)) {
        server_learn(live);
        server_follow_load(live, &server->load);
        server->has_entry = true;
        server->spell = (ServerSlice){0};
    }
    if (server->has_entry && live->now_s > live->spell_s + longest_spell_s(live)) {
        live->held = live->pairs > 2 * TUNER_LEAST_PAIRS ? live->phases.settings[live->last_tried]
                                                         : live->held;
        end_spell(live);
        return;
    }
    if (!live_is_baseline(live, live->choice) && live->now_s < live->chosen_s + CHANGE_EVERY_S)
        return;
    unsigned choice = choose(live, sample);
    if (live_is_baseline(live, choice))
        end_spell(live);
    else
        order(live, choice);
}

/* The depth grows while latency is well within its bound, and more slowly after each retreat. */
static bool is_late(Live *live, double lateness)
{
    LiveServer *server = live->server;
    double step_s = server->steered_s > 0 ? live->now_s - server->steered_s : 0;
    double depth = live_depth(live, live->choice);
    server->steered_s = live->now_s;
    server->retreats *= exp(-step_s / PATIENCE_S);
    if (is_above(lateness, LIVE_TOO_LATE) && depth > 0) {
        server->reach = RETREAT * depth;
        server->late_depth = fmin(server->late_depth, depth);
        server->retreats++;
    } else if (is_below(lateness, LIVE_ON_TIME) && server->reach < depth + FIRST_REACH) {
        server->reach += step_s * REACH_PER_S / pow(1 + server->retreats, 2);
    }
    return is_above(lateness, LIVE_TOO_LATE);
}

static void wait_at_baseline(Live *live)
{
    LiveServer *server = live->server;
    server->waited_s = live->now_s;
    order(live, live->phases.baseline);
    if (live->now_s < server->waiting_s + STALE_S)
        return;
    end_spell(live);
    server->spell = (ServerSlice){0};
}

void live_server_steer(Live *live, const LiveSample *sample, bool must_wait)
{
    LiveServer *server = live->server;
    if (!server->direct || !server->direct->exists)
        server_begin(live);
    server_unseen_sample(&server->unseen, sample,
                         live->now_s > live->cutter.steady_s ? live->acting_depth : NAN);
    bool has_slice = server_take_pages(live), was_waiting = server->waiting_s < server->waited_s;
    must_wait |= is_late(live, sample->lateness) || server_slicer_is_silent(&server->slicer) ||
                 (server->queue.is_long && !live->spec.is_batch) ||
                 live->now_s < live->blind_until_s;
    if (must_wait || live->now_s < server->broke_s + AFTER_BREAK_S) {
        wait_at_baseline(live);
        return;
    }
    server->waiting_s = live->now_s;
    if (server->is_in_spell && (has_slice || was_waiting))
        watch_spell(live, sample);
    else if (has_slice)
        watch_baseline(live, sample);
}

static void enter_idle_saving(Live *live)
{
    const ServerIdle *idle = &live->server->idle;
    LiveFigure saved_w = server_idle_saved_w(idle);
    live->terms.idle_w =
        known(server_idle_baseline_w(idle)) ? server_idle_baseline_w(idle) : live->terms.idle_w;
    live->account.idle_saved_j += saved_w.mean * idle->exposure_s;
    live->account.energy_j.settled += pow(saved_w.doubt * idle->exposure_s, 2);
    for (unsigned i = 0; i < live->phases.baseline; i++) {
        LiveFigure *energy_j = &live->phases.fixed[i].energy_j;
        energy_j->mean -= saved_w.mean * live_depth(live, i) * idle->idle_s;
        energy_j->doubt += saved_w.doubt * live_depth(live, i) * idle->idle_s;
    }
}

void live_server_finish(Live *live)
{
    if (!live->server->direct)
        return;
    live_segment_close(live, NULL, live->choice, live->server->served);
    server_follow_load(live, &live->server->whole);
    enter_idle_saving(live);
    for (unsigned i = 0; i < live->phases.baseline; i++)
        live->allowed[i] &= live_depth(live, i) <= RETREAT * live->server->late_depth;
}

static void widen(Estimate *estimate, double share)
{
    double half = hypot((estimate->high - estimate->low) / 2, 2 * share * estimate->mean);
    *estimate = (Estimate){estimate->mean, estimate->mean - half, estimate->mean + half};
}

void live_server_amend(const Live *live, LiveResult *result)
{
    LiveFigure slowdown = server_ledger_slowdown(&live->server->ledger);
    result->busy_pct = (Estimate){100 * slowdown.mean, 100 * (slowdown.mean - 2 * slowdown.doubt),
                                  100 * (slowdown.mean + 2 * slowdown.doubt)};
    double share = SLOWDOWN_DOUBT * server_gain(live->server, &live->server->whole);
    widen(&result->busy_pct, share);
    widen(&result->tuned.slowdown_pct, share);
    widen(&result->saved_j, SAVING_DOUBT);
    widen(&result->tuned.energy_saved_pct, SAVING_DOUBT);
    widen(&result->tuned.edp_saved_pct, SAVING_DOUBT);
}
