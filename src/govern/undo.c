#include "govern/undo.h"

#include "govern/holds.h"
#include "govern/shares.h"

static void note(json_t *notes, const char *app, const char *action, const char *detail)
{
    g_autofree char *subject = g_strjoin(" ", "BOINC", app, NULL);
    json_array_append_new(notes, json_pack("{so ss so}", "gpu", json_text(subject), "action",
                                           action, "detail", json_text(detail)));
}

static void undo_shares(State *state, BoincClient *client, json_t *notes)
{
    g_auto(GStrv) keys = shares_newest_first(state);
    for (char **key = keys; *key; key++) {
        g_autofree char *app = g_strdup(state_text(json_object_get(state->shares, *key), "app"));
        g_autoptr(GError) error = NULL;
        unsigned x;
        SharesEnd end;
        if (!shares_leave(state, client, *key, G_MAXUINT, &x, &end, &error))
            note(notes, app, "failed", error->message);
        else if (end == SHARES_NOT_OURS)
            note(notes, app, "skipped", "someone has changed its share since, so it is left");
        else
            note(notes, app, "restored", units_label("X is %u again", x).text);
    }
}

static void undo(const char *path, json_t *notes)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(State) seen = state_read(path, &error);
    if (seen && json_object_size(seen->shares) + json_array_size(seen->holds) == 0)
        return;
    g_autoptr(BoincClient) client = seen ? holds_client_of(seen) : NULL;
    g_autoptr(State) state = seen ? state_claim(path, boinc_client_folder(client), &error) : NULL;
    if (!state) {
        note(notes, NULL, error->code == STATE_BUSY ? "busy" : "failed", error->message);
        return;
    }
    Holds holds = {client, state, .watcher = -1};
    if (holds_any(&holds) && holds_end(&holds, &error))
        note(notes, NULL, "restored", "a task that was being restarted is resumed");
    if (error)
        note(notes, NULL, "failed", error->message);
    undo_shares(state, client, notes);
}

void undo_governors(json_t *notes)
{
    g_autoptr(GPtrArray) paths = state_paths();
    for (guint i = 0; i < paths->len; i++)
        undo(paths->pdata[i], notes);
}
