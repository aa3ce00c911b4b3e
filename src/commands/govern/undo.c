#include "commands/govern/undo.h"

#include "base/replace.h"
#include "commands/govern/boinc/data_folder.h"
#include "commands/govern/holds.h"
#include "commands/govern/shares.h"
#include "results/checklist.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool has_changes(const State *state)
{
    return json_object_size(state->shares) + json_array_size(state->holds) > 0;
}

/* False if a governor is in the way. */
static bool undo(const char *path, json_t *notes)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(State) seen = state_read(path, &error);
    if (seen && !has_changes(seen))
        return true;
    g_autoptr(BoincClient) client = seen ? holds_client_of(seen) : NULL;
    g_autoptr(State) state = seen ? state_claim(path, boinc_client_folder(client), &error) : NULL;
    if (!state) {
        note(notes, NULL, error->code == STATE_BUSY ? "busy" : "failed", error->message);
        return error->code != STATE_BUSY;
    }
    Holds holds = {client, state, .watcher = -1};
    if (holds_any(&holds) && holds_end(&holds, &error))
        note(notes, NULL, "restored", "a task that was being restarted is resumed");
    if (error)
        note(notes, NULL, "failed", error->message);
    undo_shares(state, client, notes);
    return true;
}

/* Root does not act on a state that someone else could have written; it only points there. */
static void point_to(const struct passwd *user, const char *own_folder, json_t *notes)
{
    g_autofree char *folder = user ? state_folder_in(user->pw_dir) : NULL;
    if (!folder || user->pw_uid == geteuid() || replace_is_same(folder, own_folder))
        return;
    g_autoptr(GPtrArray) paths = state_paths(folder);
    bool has_any = false;
    for (guint i = 0; i < paths->len; i++) {
        g_autoptr(State) state = g_file_test(paths->pdata[i], G_FILE_TEST_IS_REGULAR)
                                     ? state_read(paths->pdata[i], NULL)
                                     : NULL;
        has_any |= state && has_changes(state);
    }
    if (!has_any)
        return;
    g_autofree char *detail = g_strdup_printf(
        "the governor of user %s has left changes; run 'sudo -Hu %s gpugauge restore'",
        user->pw_name, user->pw_name);
    note(notes, NULL, "skipped", detail);
}

static void undo_all(json_t *notes)
{
    g_autofree char *folder = state_folder(), *data_folder = data_folder_find(NULL);
    g_autoptr(GPtrArray) paths = state_paths(folder);
    bool is_free = true;
    for (guint i = 0; i < paths->len; i++)
        is_free &= undo(paths->pdata[i], notes);
    if (!is_free)
        return;
    if (data_folder && state_is_governed(data_folder)) {
        note(notes, NULL, "busy", "a governor is running; stop it, then run this as its user");
        return;
    }
    struct stat data;
    bool has_owner = data_folder && stat(data_folder, &data) == 0;
    if (has_owner)
        point_to(getpwuid(data.st_uid), folder, notes);
    const struct passwd *caller = getpwnam(g_getenv("SUDO_USER") ?: "");
    if (caller && !(has_owner && caller->pw_uid == data.st_uid))
        point_to(caller, folder, notes);
}

static bool has_leftovers(void)
{
    g_autofree char *folder = state_folder();
    g_autoptr(GPtrArray) paths = state_paths(folder);
    for (guint i = 0; i < paths->len; i++) {
        g_autoptr(State) state = state_read(paths->pdata[i], NULL);
        if (state && has_changes(state) &&
            !state_is_governed(state_text(state->root, "data_folder")))
            return true;
    }
    return false;
}

void undo_check(GPtrArray *findings)
{
    if (has_leftovers())
        checklist_add(findings, "BOINC", VERDICT_LIMITED,
                      "Run 'gpugauge restore', or 'gpugauge govern' to go on from there.",
                      "a governor that has ended left changes");
}

void undo_governors(json_t *notes, bool only_some_gpus)
{
    if (!only_some_gpus)
        undo_all(notes);
    else if (has_leftovers())
        note(notes, NULL, "skipped",
             "a governor has left changes, which are of no one GPU; run this without --gpus");
}
