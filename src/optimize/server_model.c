#include "optimize/server_model.h"

#include "optimize/live_segment.h"

#include <string.h>

/* A window at the baseline grows until it scatters by no more than this. */
static const double WINDOW_SCATTER = 0.01, LONGEST_WINDOW_S = 5;

/* A point is of a setting if its stretch is within this share of that. */
static const double PURITY = 0.15;

static const double MOST_CROWDING = 0.8, TAUGHT_KEPT = 0.95;

/* A model's response to a setting wanders this much more slowly than a job's may. */
static const double STEADINESS = 10;

/* The work has changed if the latest tokens, or a comparison, differ by so many deviations from
 * what was expected, and by this share. */
static const double CHANGE_DEVIATIONS = 4, LEAST_CHANGE = 0.04;

/* The load is that of so much busy time. */
static const double LOAD_S = 8;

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
void server_follow_load(Live *live, const ServerSlice *load)
{
    LiveServer *server = live->server;
    double crowding =
        server_fit_crowding(&server->fits[POINT_TOKEN_TIME], &load->points[POINT_TOKEN_TIME]);
    double gain = live->spec.is_batch ? 1 : server_gain(server, load);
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

void server_begin(Live *live)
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

double server_window_s(const Live *live)
{
    double needed_s = live->server->fits[POINT_TOKEN_TIME].variance / pow(WINDOW_SCATTER, 2);
    return fmax(CLAMP(needed_s, LEAST_WINDOW_S, LONGEST_WINDOW_S), live->spec.least_window_s);
}

bool server_has_measured(const ServerSlice *window, double busy_s)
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
    server_follow_load(live, &server->whole);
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

void server_learn(Live *live)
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

static void add_to_window(Live *live, ServerPoint *spell, ServerPoint *baseline,
                          const ServerPoint *point)
{
    LiveServer *server = live->server;
    double memory_s = 2 * SPELL_WINDOWS * server_window_s(live);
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
    double price =
        server->direct->curve[live->last_tried].work.mean / stretch_of(live, live->last_tried);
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
    if (!server->is_in_spell || !server_has_measured(&server->latest, LEAST_WINDOW_S))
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
    server_follow_load(live, &server->load);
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

bool server_take_pages(Live *live)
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
            follow_speed(live, server->slicer.total[SERVER_TOKENS] - tokens,
                         span.amount[LIVE_TIME]);
        g_free(g_queue_pop_head(&server->pages));
    }
    return has_slice;
}

double server_gain(const LiveServer *server, const ServerSlice *load)
{
    double crowding =
        server_fit_crowding(&server->fits[POINT_TOKEN_TIME], &load->points[POINT_TOKEN_TIME]);
    return 1 / (1 - CLAMP(crowding, 0, MOST_CROWDING));
}
