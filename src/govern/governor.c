#include "govern/governor.h"

#include "base/clock.h"
#include "base/signals.h"
#include "boinc/share.h"
#include "govern/bulletin.h"
#include "govern/holds.h"
#include "govern/overdue.h"
#include "govern/shares.h"
#include "measure/ticker.h"
#include "render/style.h"

static const double SAVE_EVERY_S = 300, WATCH_HOLD_EVERY_S = 1, POWER_EVERY_S = 1;

/* So many looks in a row with fewer tasks than X are worth a word. */
enum { SHORT_LOOKS = 6 };

typedef struct {
    Mandate *mandate;
    BoincClient *client;
    Survey *survey;
    Bulletin bulletin;
    Overdue *overdue;
    State *state; /* NULL until there is something to govern */
    Policy *policy;
    Holds holds;
    GHashTable *safe_xs, *short_looks; /* by an app's key */
    double report_at_s, save_at_s;
} Governor;

typedef struct {
    char *key, *project_url, *app;
    unsigned from_x;
    PolicyOrder order;
} Change;

static bool take_office(Governor *governor, GError **error)
{
    const char *folder = boinc_client_folder(governor->client);
    g_autofree char *path = state_path(governor->client, governor->mandate->port);
    State *state = governor->state = state_claim(path, folder, error);
    if (!state)
        return false;
    json_object_set_new(state->root, "data_folder", json_text(folder));
    json_put(state->root, "port", governor->mandate->port);
    governor->holds = (Holds){governor->client, state, .watcher = -1};
    governor->policy = policy_new(json_object_get(state->root, "learnt"));
    return state_save(state, error);
}

static void complain(Governor *governor, const char *subject, GError *error)
{
    bulletin_stand(&governor->bulletin, subject, error ? error->message : NULL);
    g_clear_error(&error);
}

static void save(Governor *governor)
{
    GError *error = NULL;
    json_object_set_new(governor->state->root, "learnt", policy_learnt(governor->policy));
    state_save(governor->state, &error);
    complain(governor, "state", error);
    governor->save_at_s = clock_now_s() + SAVE_EVERY_S;
}

static void follow_config(Governor *governor)
{
    g_autoptr(GError) error = NULL;
    if (!mandate_refresh(governor->mandate, &error))
        g_prefix_error(&error, "the last good settings stay: ");
    complain(governor, "config", g_steal_pointer(&error));
    g_free(governor->bulletin.log_path);
    governor->bulletin.log_path = mandate_log_path(governor->mandate);
    governor->bulletin.logs_reports = governor->mandate->config.log_all;
}

static void check_named_apps(Governor *governor, const BoincHost *host)
{
    const char *room[2];
    for (const char *const *name = mandate_apps(governor->mandate, room); name && *name; name++) {
        g_autoptr(GString) others = g_string_new("");
        bool is_there = false;
        for (guint i = 0; i < host->apps->len; i++) {
            const BoincApp *app = host->apps->pdata[i];
            is_there |= app->vendors && g_str_equal(app->name, *name);
            if (app->vendors)
                g_string_append_printf(others, " %s", app->name);
        }
        g_autofree char *message =
            g_strdup_printf("the client has no GPU app %s to govern; it has:%s", *name,
                            others->len ? others->str : " none");
        bulletin_stand(&governor->bulletin, *name, is_there ? NULL : message);
    }
}

static void restart(Governor *governor, const BoincTask *task, const char *why)
{
    GError *error = NULL;
    if (holds_begin(&governor->holds, task, &error))
        bulletin_tell(&governor->bulletin, "restarting %s from its checkpoint: it %s", task->name,
                      why);
    complain(governor, "restart", error);
}

static void check_overdue(Governor *governor, const BoincHost *host)
{
    const Mandate *mandate = governor->mandate;
    bool restarts = (mandate->flags->auto_suspend || mandate->config.auto_suspend) &&
                    governor->state && !mandate_only_watches(mandate);
    for (guint i = 0; i < host->tasks->len && !(restarts && holds_any(&governor->holds)); i++) {
        const BoincTask *task = host->tasks->pdata[i];
        if (!task->vendor || task->state != BOINC_RUNNING || task->suspended)
            continue;
        Label why =
            overdue_check(governor->overdue, task, mandate_most_task_s(mandate, task->name));
        if (*why.text && restarts && mandate_allowed(mandate, task->app->name))
            restart(governor, task, why.text);
        else if (*why.text)
            bulletin_tell(&governor->bulletin, "%s %s", task->name, why.text);
    }
    overdue_forget_rest(governor->overdue, host);
}

static void explain_shortfall(Governor *governor, unsigned place)
{
    const Scene *scene = &governor->survey->scene;
    const SceneApp *app = &scene->apps[place];
    const BoincApp *source = governor->survey->app_sources->pdata[place];
    unsigned running = 0, others = 0, queued = 0;
    for (const SceneTask *task = scene->tasks; task < scene->tasks + scene->task_count; task++) {
        running += task->app == place && task->state == SCENE_RUNNING;
        others += task->app != place && task->state == SCENE_RUNNING;
        queued +=
            task->app == place && (task->state == SCENE_READY || task->state == SCENE_WAITING);
    }
    bool is_short =
        queued > 0 && !scene->is_paused && running < app->x * __builtin_popcount(app->cards);
    unsigned looks =
        is_short ? GPOINTER_TO_UINT(g_hash_table_lookup(governor->short_looks, app->name)) + 1 : 0;
    g_hash_table_insert(governor->short_looks, g_strdup(app->name), GUINT_TO_POINTER(looks));
    if (looks != SHORT_LOOKS)
        return;
    g_autofree char *key = g_strconcat("short ", app->name, NULL), *name = g_strdup(source->name),
                    *url = g_strdup(source->project_url);
    g_autofree char *obstacle = share_obstacle(governor->client, url, name, app->x);
    const char *why = obstacle
                          ?: others ? "other apps have shares of the GPUs"
                         : scene->shares_linger
                             ? "running tasks keep their old share until they end"
                             : NULL;
    g_autofree char *message =
        why ? g_strdup_printf("%s runs fewer tasks than its X allows: %s", name, why) : NULL;
    bulletin_stand(&governor->bulletin, key, message);
}

static void change_free(void *data)
{
    Change *change = data;
    g_free(change->key);
    g_free(change->project_url);
    g_free(change->app);
    g_free(change);
}

static void open_apps(Governor *governor)
{
    Survey *survey = governor->survey;
    for (guint i = 0; i < survey->apps->len; i++) {
        SceneApp *app = &g_array_index(survey->apps, SceneApp, i);
        const char *name = ((const BoincApp *)survey->app_sources->pdata[i])->name;
        guint32 allowed = mandate_allowed(governor->mandate, name);
        g_autofree char *message = g_strdup_printf(
            "%s is left alone: the memory of its GPU cannot be read; see 'gpugauge doctor'", name);
        bulletin_stand(&governor->bulletin, app->name, allowed && !app->cards ? message : NULL);
        app->allowed = app->cards ? allowed : 0;
    }
}

/* Making a change ends the life of the scene, so they are listed first. */
static GPtrArray *decide(Governor *governor, const BoincHost *host)
{
    const Survey *survey = governor->survey;
    const Scene *scene = &survey->scene;
    open_apps(governor);
    g_autofree PolicyOrder *orders = g_new0(PolicyOrder, scene->app_count);
    policy_step(governor->policy, &governor->mandate->goal, scene, orders);
    GPtrArray *changes = g_ptr_array_new_with_free_func(change_free);
    for (unsigned i = 0; i < scene->app_count; i++) {
        const BoincApp *app = survey->app_sources->pdata[i];
        unsigned written_x = shares_written_x(governor->state, host, app);
        if (!scene->apps[i].allowed)
            continue;
        g_hash_table_insert(governor->safe_xs, g_strdup(scene->apps[i].name),
                            GUINT_TO_POINTER(orders[i].safe_x));
        if (orders[i].restart >= 0 && !holds_any(&governor->holds))
            restart(governor, survey->task_sources->pdata[orders[i].restart],
                    "keeps its old share, and the card's memory is full");
        if (orders[i].x == written_x)
            continue;
        Change *change = g_new(Change, 1);
        *change = (Change){g_strdup(scene->apps[i].name), g_strdup(app->project_url),
                           g_strdup(app->name), written_x, orders[i]};
        g_ptr_array_add(changes, change);
    }
    return changes;
}

static void carry_out(Governor *governor, const Change *change, ShareEffect effect)
{
    static const char *const WHEN[] = {
        [SHARE_AT_ONCE] = "",
        [SHARE_NEW_TASKS] = " (pending: this client applies it to new tasks only)",
        [SHARE_AFTER_RESTART] = " (pending until the client is restarted)"};
    GError *error = NULL;
    g_autofree char *subject = g_strconcat("set ", change->key, NULL);
    g_autofree char *reason = g_strconcat(*change->order.reason ? change->order.reason
                                                                : "the pending change is withdrawn",
                                          WHEN[effect], NULL);
    if (shares_set(governor->state, governor->client, change->key, change->project_url, change->app,
                   change->from_x, change->order.x, &error))
        bulletin_change(&governor->bulletin, change->app, change->from_x, change->order.x, reason);
    g_prefix_error(&error, "cannot change X of %s: ", change->app);
    complain(governor, subject, error);
}

static void govern(Governor *governor, const BoincHost *host)
{
    GError *error = NULL;
    if (holds_any(&governor->holds) &&
        holds_are_due(&governor->holds, host, fmax(governor->mandate->config.sleep_t, 0))) {
        holds_end(&governor->holds, &error);
        complain(governor, "resume", error);
    }
    ShareEffect effect = share_effect(host);
    g_autoptr(GPtrArray) changes = decide(governor, host);
    for (unsigned i = 0; i < governor->survey->scene.app_count && changes->len == 0; i++)
        if (governor->survey->scene.apps[i].allowed)
            explain_shortfall(governor, i);
    for (guint i = 0; i < changes->len; i++)
        carry_out(governor, changes->pdata[i], effect);
    if (!mandate_only_watches(governor->mandate) &&
        (changes->len > 0 || clock_now_s() >= governor->save_at_s))
        save(governor);
}

static void report(Governor *governor, const BoincHost *host)
{
    const Mandate *mandate = governor->mandate;
    survey_take(governor->survey, host, &mandate->config);
    if (clock_now_s() + mandate->interval_s / 2 < governor->report_at_s)
        return;
    governor->report_at_s = clock_now_s() + mandate_report_s(mandate);
    bulletin_report(&governor->bulletin, governor->survey, host, &mandate->config,
                    mandate->ram_mib);
}

static void cycle(Governor *governor)
{
    GError *error = NULL;
    follow_config(governor);
    if (!governor->state && !mandate_only_watches(governor->mandate)) {
        take_office(governor, &error);
        complain(governor, "state", g_steal_pointer(&error));
    }
    const BoincHost *host = boinc_client_look(governor->client, &error);
    if (!host) {
        complain(governor, "client", error);
        return;
    }
    if (bulletin_stand(&governor->bulletin, "client", NULL))
        bulletin_tell(&governor->bulletin, "the client answers again");
    report(governor, host);
    check_named_apps(governor, host);
    check_overdue(governor, host);
    if (governor->state)
        govern(governor, host);
}

/* False when it is asked to stop. */
static bool rest(Governor *governor, Ticker *ticker)
{
    ticker_catch_up(ticker, clock_now_s());
    double until_s = ticker_due_s(ticker);
    if (governor->state && holds_any(&governor->holds) &&
        until_s > clock_now_s() + WATCH_HOLD_EVERY_S)
        until_s = clock_now_s() + WATCH_HOLD_EVERY_S;
    else
        ticker->number++;
    for (bool meters = governor->mandate->goal.least_energy;
         signals_check(NULL) && clock_now_s() < until_s;) {
        signals_wait(meters ? fmin(until_s, clock_now_s() + POWER_EVERY_S) : until_s);
        if (meters)
            survey_read_energy(governor->survey);
    }
    return signals_check(NULL);
}

/* An app that was never in sight in this run has no safer X than the one that it has. */
static bool leave_office(Governor *governor, GError **error)
{
    State *state = governor->state;
    g_autoptr(GError) failure = NULL;
    holds_end(&governor->holds, &failure);
    g_auto(GStrv) keys = shares_newest_first(state);
    for (char **key = keys; *key && !mandate_only_watches(governor->mandate); key++) {
        const json_t *record = json_object_get(state->shares, *key);
        g_autofree char *app = g_strdup(state_text(record, "app"));
        unsigned from_x = state_count(record, "set_x"), x;
        unsigned safe_x = GPOINTER_TO_UINT(g_hash_table_lookup(governor->safe_xs, *key)) ?: from_x;
        SharesEnd end;
        if (!shares_leave(state, governor->client, *key, safe_x, &x, &end,
                          failure ? NULL : &failure) ||
            end == SHARES_NOT_OURS)
            continue;
        if (x != from_x)
            bulletin_change(&governor->bulletin, app, from_x, x,
                            end == SHARES_PUT_BACK ? "stopping, so it is as it was found"
                                                   : "stopping, at the last safe X");
        if (end == SHARES_KEPT_LOWER)
            bulletin_tell(&governor->bulletin,
                          "%s stays at X %u, since more may not fit; 'gpugauge restore' puts back "
                          "the original",
                          app, x);
    }
    if (!mandate_only_watches(governor->mandate))
        save(governor);
    return !failure || error_fail(error, "%s; run 'gpugauge restore' when the client is back",
                                  failure->message);
}

static bool run_until_stopped(Governor *governor, GError **error)
{
    const Mandate *mandate = governor->mandate;
    signals_capture();
    if (!mandate_only_watches(mandate) && !take_office(governor, error))
        return false;
    g_autofree char *folder = state_folder();
    if (!mandate->flags->no_log && !mandate->flags->log && !*mandate->config.log_file)
        g_mkdir_with_parents(folder, 0700);
    style_message("%s BOINC every %g s%s%s; Ctrl-C stops",
                  mandate_only_watches(mandate) ? "only watching" : "governing",
                  mandate->interval_s, mandate->config_path ? ", by " : "",
                  mandate->config_path ?: "");
    Ticker ticker = {clock_now_s(), mandate->interval_s, 1};
    do
        cycle(governor);
    while (rest(governor, &ticker));
    return !governor->state || leave_office(governor, error);
}

static bool report_once(Governor *governor, GError **error)
{
    const BoincHost *host = boinc_client_look(governor->client, error);
    if (host)
        report(governor, host);
    return host != NULL;
}

bool governor_run(Mandate *mandate, GPtrArray *gpus, bool json, GError **error)
{
    g_autoptr(BoincClient) client = boinc_client_new(mandate->data_folder, mandate->port);
    g_autoptr(GHashTable) safe_xs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) short_looks =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Governor governor = {mandate,
                         client,
                         survey_new(gpus, mandate->interval_s, mandate->base_power_w),
                         .overdue = overdue_new(),
                         .safe_xs = safe_xs,
                         .short_looks = short_looks};
    bulletin_init(&governor.bulletin, json);
    bool done = mandate->interval_s > 0 ? run_until_stopped(&governor, error)
                                        : report_once(&governor, error);
    g_clear_pointer(&governor.policy, policy_free);
    g_clear_pointer(&governor.state, state_free);
    bulletin_clear(&governor.bulletin);
    overdue_free(governor.overdue);
    survey_free(governor.survey);
    return done;
}
