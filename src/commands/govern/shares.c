#include "commands/govern/shares.h"

#include "base/clock.h"
#include "commands/govern/boinc/share.h"

char *shares_key(const BoincApp *app)
{
    return g_strjoin(" ", app->name, app->project_url, NULL);
}

/* Until a change is known to have been made, the client may show either X. */
static bool is_ours(const json_t *record, const BoincHost *host, const BoincApp *app)
{
    unsigned x = share_x(app->gpu_usage);
    return share_effect(host) == SHARE_AFTER_RESTART || x == state_count(record, "set_x") ||
           x == state_count(record, "before_x");
}

unsigned shares_written_x(State *state, const BoincHost *host, const BoincApp *app)
{
    g_autofree char *key = shares_key(app);
    json_t *record = json_object_get(state->shares, key);
    if (record && share_effect(host) == SHARE_AFTER_RESTART)
        return state_count(record, "set_x");
    if (record && !is_ours(record, host, app))
        json_object_del(state->shares, key);
    return share_x(app->gpu_usage);
}

/* A cached share may be most of a minute old. */
static const BoincApp *poll_app(BoincClient *client, const char *key)
{
    boinc_client_invalidate(client);
    const BoincHost *host = boinc_client_poll(client, NULL);
    for (guint i = 0; host && i < host->apps->len; i++) {
        g_autofree char *other = shares_key(host->apps->pdata[i]);
        if (g_str_equal(key, other))
            return host->apps->pdata[i];
    }
    return NULL;
}

bool shares_changed(State *state, BoincClient *client, const char *key, unsigned x)
{
    const BoincApp *app = poll_app(client, key);
    return app && shares_written_x(state, boinc_client_last_poll(client), app) != x;
}

static void put_count(json_t *record, const char *key, unsigned count)
{
    json_object_set_new(record, key, json_integer(count));
}

bool shares_set(State *state, BoincClient *client, const char *key, const char *project_url,
                const char *app, unsigned from_x, unsigned x, const char *reason, GError **error)
{
    json_t *record = json_object_get(state->shares, key);
    if (!record) {
        json_t *saved = boinc_client_authorise(client, error)
                            ? share_save(client, project_url, app, error)
                            : NULL;
        if (!saved)
            return false;
        record = json_pack("{ss ss si so}", "project_url", project_url, "app", app, "original_x",
                           from_x, "memory", saved);
        json_object_set_new(state->shares, key, record);
    }
    put_count(record, "before_x", from_x);
    put_count(record, "set_x", x);
    g_autofree char *backups = g_path_get_dirname(state->path);
    bool is_set =
        state_save(state, error) && share_set(client, project_url, app, x, backups, error);
    /* After a failure the file is as it was, but the client may have read it in between. */
    put_count(record, "before_x", x);
    put_count(record, "set_x", is_set ? x : from_x);
    if (is_set) {
        json_put_text(record, "reason", reason);
        json_put(record, "set_unix_s", round(clock_unix_s()));
    }
    state_save(state, NULL);
    return is_set;
}

static bool is_changed_since(BoincClient *client, const char *key, const json_t *record)
{
    const BoincApp *app = poll_app(client, key);
    return app && !is_ours(record, boinc_client_last_poll(client), app);
}

bool shares_restore(State *state, BoincClient *client, const char *key, unsigned most_x,
                    unsigned *x, SharesEnd *end, GError **error)
{
    json_t *record = json_object_get(state->shares, key);
    unsigned original_x = state_count(record, "original_x"), set_x = state_count(record, "set_x");
    *x = MIN(original_x, most_x);
    *end = is_changed_since(client, key, record) ? SHARES_NOT_OURS
           : *x < original_x                     ? SHARES_KEPT_LOWER
                                                 : SHARES_PUT_BACK;
    if (*end == SHARES_KEPT_LOWER)
        return *x == set_x ||
               shares_set(state, client, key, state_text(record, "project_url"),
                          state_text(record, "app"), set_x, *x, SHARES_STOP_REASON, error);
    g_autofree char *backups = g_path_get_dirname(state->path);
    if (*end == SHARES_PUT_BACK &&
        !share_put_back(client, json_object_get(record, "memory"), backups, error))
        return false;
    json_object_del(state->shares, key);
    return state_save(state, error);
}

char **shares_newest_first(const State *state)
{
    size_t count = json_object_size(state->shares);
    char **keys = g_new0(char *, count + 1);
    for (void *at = json_object_iter(state->shares); at;
         at = json_object_iter_next(state->shares, at))
        keys[--count] = g_strdup(json_object_iter_key(at));
    return keys;
}
