#include "optimize/live_server.h"

#include "optimize/live_choice.h"
#include "optimize/live_segment.h"
#include "optimize/server_fit.h"
#include "optimize/server_idle.h"
#include "optimize/server_ledger.h"
#include "optimize/server_queue.h"
#include "optimize/server_unseen.h"
#include "optimize/server_tail.h"

#include <string.h>

/* A window at the baseline grows until it scatters by no more than this. That at a setting is so
 * many times as long. */
static const double WINDOW_SCATTER = 0.01, LEAST_WINDOW_S = 1.2, LONGEST_WINDOW_S = 5,
                    SPELL_WINDOWS = 2.5;

/* A point is of a setting if its stretch is within this share of that. */
static const double PURITY = 0.15;

/* The baseline gets this share of the time for each share of the limit that is in doubt. */
static const double BASELINE_PER_DOUBT = 0.4, LEAST_BASELINE = 0.025, MOST_BASELINE = 0.25,
                    USUAL_LIMIT = 0.05;

/* A setting must keep the limit with so many deviations of bad luck. */
static const double CAUTION = 0.3, TRIAL_LUCK = 2;

/* Where the only other choice is the baseline, a setting may ask so much more of the tail. */
static const double COARSE_SLACK = 1.2;

/* The setting follows the load of so much busy time, but not more often than this. */
static const double LOAD_S = 8, CHANGE_EVERY_S = 2, LEAST_PROMISE = 0.005, WORTH_A_CHANGE = 0.004;

static const double MOST_CROWDING = 0.8, TAUGHT_KEPT = 0.95;

/* A model's response to a setting wanders this much more slowly than a job's may. */
static const double STEADINESS = 10;

/* After so long at the baseline for a queue or for want of pages, older windows are of no use. */
static const double STALE_S = 10;

/* The work has changed if the latest tokens, or a comparison, differ by so many deviations from what
 * was expected, and by this share. */
static const double CHANGE_DEVIATIONS = 4, LEAST_CHANGE = 0.04;

/* What the model itself may be wrong by, as a share of a slowdown and of a saving. */
static const double SLOWDOWN_DOUBT = 0.08, SAVING_DOUBT = 0.04;

/* A server that has restarted may not be what it was. */
static const double AFTER_BREAK_S = 3;

/* Under a bound on latency the depth grows, at first by so much a second. */
static const double FIRST_REACH = 0.04, REACH_PER_S = 0.008, RETREAT = 0.75, PATIENCE_S = 300;

struct LiveServer {
    GQueue pages; /* of ServerCounts, until the sensors have caught up with them */
    ServerSlicer slicer;
    ServerQueue queue;
    ServerTail tail;
    ServerLedger ledger;
    ServerIdle idle;
    ServerUnseen unseen;
    ServerFit fits[POINT_KINDS];
    ServerPoint earlier; /* the mean time per token in this spell */
    ServerSlice latest; /* and the means of its last moments */
    int last_change;
    ServerSlice baseline, spell; /* the means of the latest windows */
    ServerSlice load, whole;     /* and those of the last few seconds, and of the run */
    ServerPoint taught;          /* the load of the comparisons */
    LivePhase *direct;           /* what a setting does under equal load */
    LivePhase *served;           /* and with all that follows from that, under the present load */
    double misfit;               /* how many times the variance that they should the pairs have */
    bool is_in_spell, has_entry, must_check;
    double rested_s, window_s;  /* when the baseline's window began, and how long the last took */
    double waited_s, waiting_s; /* when the baseline last had to be kept, and since when */
    double changed_s;           /* when its work last changed */
    double broke_s;             /* when its counters last began again */
    double lately_tokens, lately_s;
    double reach, retreats, steered_s;
    double late_depth; /* the least at which latency has come too near its bound */
};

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

static double stretch_of(const Live *live, unsigned choice)
{
    return live_depth(live, choice) / (1 - live_depth(live, choice));
}

/* The ratio of the power while busy to the baseline's. The account takes the busy time to grow as
 * the time per token does, so this also makes up for the part by which it does not. */
static double power_ratio(const Live *live, const ServerPoint *load, unsigned choice,
                          double slowdown)
{
    const ServerFit *fit = &live->server->fits[POINT_POWER];
    double power = exp(live->server->direct->curve[choice].power.mean);
    if (live->spec.is_batch || load->busy_s == 0)
        return power;
    power *= pow(1 + slowdown, fmax(server_fit_crowding(fit, load), 0));
    double busier = pow(1 + slowdown, server_slicer_busy_growth(&live->server->slicer));
    double baseline_w = exp(load->value - fit->slopes[LOAD_STRETCH] * load->terms[LOAD_STRETCH]);
    double idle = fmin(live->terms.idle_w / baseline_w, power);
    return power / ((1 + slowdown) / busier * (1 - idle) + idle);
}

/* Slower requests stay longer, so more run together, which slows them further. Prompts are charged
 * at their worst, and so is the work of a larger batch than the comparisons had. */
static void follow_load(Live *live, const ServerSlice *load)
{
    LiveServer *server = live->server;
    double crowding =
        server_fit_crowding(&server->fits[POINT_TOKEN_TIME], &load->points[POINT_TOKEN_TIME]);
    double gain = live->spec.is_batch ? 1 : 1 / (1 - CLAMP(crowding, 0, MOST_CROWDING));
    double larger =
        crowding - server_fit_crowding(&server->fits[POINT_TOKEN_TIME], &server->taught);
    double unseen = fmin(server_slicer_prompt_share(&server->slicer) + fmax(larger, 0), 1);
    for (unsigned i = 0; i < live->phases.baseline; i++) {
        LiveLevel direct = server->direct->curve[i];
        double slowdown =
            gain * ((1 - unseen) * fmax(expm1(direct.work.mean), 0) + unseen * stretch_of(live, i));
        double power = power_ratio(live, &load->points[POINT_POWER], i, slowdown);
        server->served->curve[i] =
            (LiveLevel){{log1p(slowdown), gain * (1 - unseen) * direct.work.doubt},
                        {log(power), direct.power.doubt}};
    }
}

/* Also once the job has got more GPUs. */
static void begin(Live *live)
{
    LiveServer *server = live->server;
    server->direct =
        live_phases_add(&live->phases, &(LiveSight){0}, NULL, live->now_s / STEADINESS);
    server->served = live_phases_add(&live->phases, &(LiveSight){0}, NULL, live->now_s);
    server->baseline = server->spell = server->load = (ServerSlice){0};
    memset(server->fits, 0, sizeof server->fits);
    server->unseen = (ServerUnseen){0};
    server->is_in_spell = false;
    server->rested_s = live->now_s;
    live->last_phase = server->served;
    live->account.is_served = !live->spec.is_batch;
}

static double window_s_of(const Live *live)
{
    double needed_s = live->server->fits[POINT_TOKEN_TIME].variance / pow(WINDOW_SCATTER, 2);
    return fmax(CLAMP(needed_s, LEAST_WINDOW_S, LONGEST_WINDOW_S), live->spec.least_window_s);
}

static bool has_measured(const ServerSlice *window, double busy_s)
{
    return window->points[POINT_TOKEN_TIME].busy_s >= busy_s &&
           window->points[POINT_POWER].busy_s >= busy_s;
}

static bool is_change(const Live *live, LiveFigure difference)
{
    return fabs(difference.mean) >
           fmax(CHANGE_DEVIATIONS * sqrt(live->server->misfit) * difference.doubt, LEAST_CHANGE);
}

/* What has been served so far keeps the curve that it had. */
static void begin_new_work(Live *live)
{
    LiveServer *server = live->server;
    live_segment_close(live, NULL, live->choice, NULL);
    follow_load(live, &server->whole);
    server->served->exists = false;
    server->served = live_phases_add(&live->phases, &(LiveSight){0}, NULL, live->now_s);
    live->last_phase = live->segment.phase = server->served;
    server->whole = server->load;
    live_phase_doubt(&live->phases, server->direct);
    server->changed_s = live->now_s;
}

static void check_expectation(Live *live, LiveFigure shown)
{
    LiveFigure expected = live->server->direct->curve[live->last_tried].work;
    LiveFigure rise = {shown.mean - expected.mean, hypot(shown.doubt, expected.doubt)};
    bool has_changed = is_change(live, rise);
    server_ledger_check(&live->server->ledger,
                        has_changed ? -expm1(-rise.mean) / live_depth(live, live->last_tried) : 0);
    if (has_changed)
        begin_new_work(live);
}

/* The other work's loss is a guess, and so is what that has done to the energy. */
static void check_unseen(Live *live, LiveFigure token_time)
{
    LiveServer *server = live->server;
    LiveSum *energy_j = &live->account.energy_j;
    double before_j = energy_j->sum;
    if (!server_unseen_compare(&server->unseen, &live->account, server->spell.traffic,
                               server->baseline.traffic, stretch_of(live, live->last_tried),
                               token_time))
        return;
    energy_j->bias += energy_j->sum - before_j;
    live_go_blind(live);
}

static void learn(Live *live)
{
    LiveServer *server = live->server;
    LiveFigure ratios[POINT_KINDS];
    for (PointKind kind = 0; kind < POINT_KINDS; kind++) {
        const ServerPoint *spell = &server->spell.points[kind],
                          *baseline = &server->baseline.points[kind];
        double stretch = stretch_of(live, live->last_tried);
        if (spell->terms[LOAD_STRETCH] - baseline->terms[LOAD_STRETCH] < stretch / 2)
            return;
        ratios[kind] = server_fit_compare(&server->fits[kind], spell, baseline, stretch);
    }
    LiveLevel ratio = {ratios[POINT_TOKEN_TIME], ratios[POINT_POWER]};
    check_unseen(live, ratio.work);
    check_expectation(live, ratio.work);
    LiveFigure expected = server->direct->curve[live->last_tried].work;
    double excess = (pow(ratio.work.mean - expected.mean, 2) - pow(expected.doubt, 2)) /
                    pow(ratio.work.doubt, 2);
    if (expected.doubt < sqrt(server->misfit) * ratio.work.doubt)
        server->misfit += (CLAMP(excess, 1, 4 * server->misfit) - server->misfit) / 5;
    /* A crowded server's steps follow the clock more, and make more of the tokens. */
    double crowd = (1 + server->spell.points[POINT_TOKEN_TIME].terms[LOAD_RUNNING]) /
                   (1 + server->whole.points[POINT_TOKEN_TIME].terms[LOAD_RUNNING]);
    ratio.work.doubt *= sqrt(server->misfit / fmin(crowd, 1));
    ratio.power.doubt *= sqrt(server->misfit);
    live_phase_learn(&live->phases, server->direct, live->last_tried, ratio,
                     live->now_s / STEADINESS);
    ServerPoint load = server->spell.points[POINT_TOKEN_TIME];
    load.busy_s = pow(stretch_of(live, live->last_tried) / ratio.work.doubt, 2);
    server->taught.busy_s *= TAUGHT_KEPT;
    server_mean_add(&server->taught, &load, INFINITY);
    live->pairs++;
    live->rejections = 0;
}

static void add_to_window(Live *live, ServerPoint *spell, ServerPoint *baseline, const ServerPoint *point)
{
    LiveServer *server = live->server;
    double memory_s = 2 * SPELL_WINDOWS * window_s_of(live);
    double tried = stretch_of(live, live->last_tried), stretch = point->terms[LOAD_STRETCH];
    if (stretch > (1 - 2 * PURITY) * tried && stretch > 0)
        server_mean_add(spell, point, memory_s);
    else if (stretch <= PURITY * tried && !server->is_in_spell)
        server_mean_add(baseline, point, memory_s);
}

/* The time per token is a mean over tokens, of which a crowded second has more. */
static void add_to_load(LiveServer *server, PointKind kind, const ServerPoint *point)
{
    ServerPoint weighted = *point, *load = &server->load.points[kind];
    weighted.busy_s *= kind == POINT_TOKEN_TIME ? 1 + point->terms[LOAD_RUNNING] : 1;
    load->busy_s *= exp(-point->busy_s / LOAD_S);
    server_mean_add(load, &weighted, INFINITY);
    server_mean_add(&server->whole.points[kind], &weighted, INFINITY);
}

/* 1 if the latest tokens took longer than those before them under equal load, -1 if less, or 0. */
static int change_of_latest(const Live *live)
{
    const LiveServer *server = live->server;
    const ServerPoint *latest = &server->latest.points[POINT_TOKEN_TIME];
    if (server->earlier.busy_s == 0)
        return 0;
    LiveFigure rise = server_fit_differ(&server->fits[POINT_TOKEN_TIME], latest, &server->earlier);
    double price = server->direct->curve[live->last_tried].work.mean / stretch_of(live, live->last_tried);
    rise.mean -= price * (latest->terms[LOAD_STRETCH] - server->earlier.terms[LOAD_STRETCH]);
    if (!is_change(live, rise))
        return 0;
    return rise.mean > 0 ? 1 : -1;
}

/* Work that has changed may mind the clock more. One window may differ for a long prompt; after two
 * in a row the spell ends, and the second is compared with the baseline. */
static void watch_for_change(Live *live, const ServerSlice *slice)
{
    LiveServer *server = live->server;
    for (PointKind kind = 0; kind < POINT_KINDS; kind++)
        add_to_window(live, &server->latest.points[kind], &(ServerPoint){0}, &slice->points[kind]);
    if (!server->is_in_spell || !has_measured(&server->latest, LEAST_WINDOW_S))
        return;
    const ServerPoint *latest = &server->latest.points[POINT_TOKEN_TIME];
    int change = change_of_latest(live);
    if (change == 0) {
        server_mean_add(&server->earlier, latest, LOAD_S);
    } else if (change == server->last_change) {
        server->must_check = true;
        server_ledger_note_change(&server->ledger, latest);
        memcpy(server->spell.points, server->latest.points, sizeof server->spell.points);
    }
    server->last_change = change;
    server->latest = (ServerSlice){0};
}

static void enter_tokens(Live *live, const ServerPoint *token_time)
{
    LiveFigure work = live->server->served->curve[live->last_tried].work;
    double stretch = fmax(stretch_of(live, live->last_tried), 1e-9);
    server_ledger_add(&live->server->ledger, token_time,
                      (LiveFigure){expm1(work.mean) / stretch, work.doubt / stretch});
}

/* The baseline that a queue calls for is no fair sample of the load. */
static void take_slice(Live *live, ServerSlice *slice, double began_s)
{
    LiveServer *server = live->server;
    bool is_fair = server->waited_s < began_s;
    server_unseen_slice(&server->unseen, &slice->points[POINT_POWER], slice->traffic);
    if (server_unseen_has_stranger(&server->unseen))
        live_go_blind(live);
    for (unsigned i = 0; i < LIVE_MOST_GPUS && is_fair; i++)
        add_to_window(live, &server->spell.traffic[i], &server->baseline.traffic[i],
                      &slice->traffic[i]);
    for (PointKind kind = 0; kind < POINT_KINDS; kind++) {
        const ServerPoint *point = &slice->points[kind];
        server_fit_add(&server->fits[kind], point);
        add_to_load(server, kind, point);
        if (is_fair)
            add_to_window(live, &server->spell.points[kind], &server->baseline.points[kind], point);
    }
    if (is_fair)
        watch_for_change(live, slice);
    follow_load(live, &server->load);
    enter_tokens(live, &slice->points[POINT_TOKEN_TIME]);
    live_segment_close(live, NULL, live->choice, server->served);
}

static void follow_speed(Live *live, double tokens, double seconds)
{
    LiveServer *server = live->server;
    double kept = exp(-seconds / LOAD_S);
    server->lately_tokens = kept * server->lately_tokens + tokens;
    server->lately_s = kept * server->lately_s + seconds;
    live->speed = server->lately_s > 1 ? server->lately_tokens / server->lately_s : NAN;
}

/* Whether there was a slice. */
static bool take_pages(Live *live)
{
    LiveServer *server = live->server;
    bool has_slice = false;
    for (const ServerCounts *counts; (counts = g_queue_peek_head(&server->pages));) {
        LiveSpan span;
        if (!live_cutter_take(&live->cutter, counts->at_s, &span))
            break;
        server_idle_add(&server->idle, &span, live->terms.idle_w);
        live_span_add(&live->segment.span, &span, 1);
        server_tail_add(&server->tail, counts,
                        expm1(server->served->curve[live->choice].work.mean));
        double began_s = server->slicer.opened.at_s, tokens = server->slicer.total[SERVER_TOKENS];
        ServerSlice slice;
        if (server_slicer_add(&server->slicer, counts, &span, &slice)) {
            take_slice(live, &slice, began_s);
            has_slice = true;
        }
        /* If the work has changed, a restart is when. */
        if (counts->is_after_break)
            server_ledger_check(&server->ledger, 0);
        else
            follow_speed(live, server->slicer.total[SERVER_TOKENS] - tokens, span.amount[LIVE_TIME]);
        g_free(g_queue_pop_head(&server->pages));
    }
    return has_slice;
}

static double objective_at(const Live *live, unsigned choice)
{
    const double *spent = live->account.spent.amount;
    LiveLevel ratio = live->server->served->curve[choice];
    double watts = exp(live->server->load.points[POINT_POWER].value);
    LiveLoad load = {spent[LIVE_TIME] / spent[LIVE_WORK], 1, watts,
                     live_account_pace(&live->account).mean};
    double idle_j = server_idle_saved_w(&live->server->idle).mean * live_depth(live, choice) * (load.time_s - 1);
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
    double most_s = (expm1(work.mean + 2 * work.doubt) - limit) * SPELL_WINDOWS * window_s_of(live);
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
    if (standing.balance_s < 0 || is_above(100 * server_ledger_slowdown(&server->ledger).mean, live->terms.max_slowdown_pct))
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
    if (!has_measured(&server->baseline, window_s_of(live) / 2 + LEAST_WINDOW_S / 2))
        return;
    if (has_measured(&server->spell, LEAST_WINDOW_S)) {
        learn(live);
        follow_load(live, &server->load);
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
    if (!server->has_entry && has_measured(&server->spell, SPELL_WINDOWS * window_s_of(live) / 2)) {
        learn(live);
        follow_load(live, &server->load);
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
        begin(live);
    server_unseen_sample(&server->unseen, sample,
                         live->now_s > live->cutter.steady_s ? live->acting_depth : NAN);
    bool has_slice = take_pages(live), was_waiting = server->waiting_s < server->waited_s;
    must_wait |= is_late(live, sample->lateness) || server_slicer_is_silent(&server->slicer) ||
                 (server->queue.is_long && !live->spec.is_batch) || live->now_s < live->blind_until_s;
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
    live->terms.idle_w = known(server_idle_baseline_w(idle)) ? server_idle_baseline_w(idle) : live->terms.idle_w;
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
    follow_load(live, &live->server->whole);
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
    double crowding = server_fit_crowding(&live->server->fits[POINT_TOKEN_TIME], &live->server->whole.points[POINT_TOKEN_TIME]);
    double share = SLOWDOWN_DOUBT / (1 - CLAMP(crowding, 0, MOST_CROWDING));
    widen(&result->busy_pct, share);
    widen(&result->tuned.slowdown_pct, share);
    widen(&result->saved_j, SAVING_DOUBT);
    widen(&result->tuned.energy_saved_pct, SAVING_DOUBT);
    widen(&result->tuned.edp_saved_pct, SAVING_DOUBT);
}
