#include "commands/govern/restart.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/signals.h"
#include "base/sysfile.h"
#include "process/forked.h"

#include <sys/wait.h>
#include <unistd.h>

/* Overdue tasks. */

/* Some apps stand still for several minutes while they work on the CPU. */
static const double LONGEST_STALL_S = 30 * 60;

typedef struct {
    double fraction_done, elapsed_s; /* when it last moved */
    bool was_reported;
} TaskProgress;

struct Overdue {
    GHashTable *records; /* by task name */
};

static GHashTable *records_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

Overdue *overdue_new(void)
{
    Overdue *overdue = g_new(Overdue, 1);
    overdue->records = records_new();
    return overdue;
}

void overdue_free(Overdue *overdue)
{
    g_hash_table_unref(overdue->records);
    g_free(overdue);
}

Label overdue_check(Overdue *overdue, const BoincTask *task, double most_s)
{
    TaskProgress *record = g_hash_table_lookup(overdue->records, task->name);
    if (!record) {
        record = g_new(TaskProgress, 1);
        *record = (TaskProgress){NAN, NAN, false};
        g_hash_table_insert(overdue->records, g_strdup(task->name), record);
    }
    if (task->fraction_done != record->fraction_done || task->elapsed_s < record->elapsed_s) {
        record->fraction_done = task->fraction_done;
        record->elapsed_s = task->elapsed_s;
    }
    bool is_long = is_above(task->elapsed_s, most_s);
    bool has_stalled = is_above(task->elapsed_s - record->elapsed_s, LONGEST_STALL_S);
    if (record->was_reported || (!is_long && !has_stalled))
        return units_label("%s", "");
    record->was_reported = true;
    return is_long ? units_label("has run for more than %s", units_duration(most_s).text)
                   : units_label("has made no progress for %.0f min", LONGEST_STALL_S / 60);
}

void overdue_prune(Overdue *overdue, const BoincHost *host)
{
    GHashTable *kept = records_new();
    for (guint i = 0; i < host->tasks->len; i++) {
        const char *name = ((const BoincTask *)host->tasks->pdata[i])->name;
        TaskProgress *record = g_hash_table_lookup(overdue->records, name);
        if (record) {
            TaskProgress *copy = g_new(TaskProgress, 1);
            *copy = *record;
            g_hash_table_insert(kept, g_strdup(name), copy);
        }
    }
    g_hash_table_unref(overdue->records);
    overdue->records = kept;
}

/* Restarting a task. */

/* The client kills a task that has not quit after a minute. */
static const double MAX_SUSPEND_S = 75;

static const double WATCHER_TRIES_FOR_S = 600, WATCHER_PAUSE_S = 0.2;

static void detach(G_GNUC_UNUSED void *unused)
{
    setsid();
    signals_restore();
}

static bool start_watcher(TaskRestart *restart, GError **error)
{
    char *argv[] = {"/proc/self/exe", "govern-watcher", restart->state->path, NULL};
    GSpawnFlags flags =
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_CLOEXEC_PIPES;
    return g_spawn_async_with_pipes(NULL, argv, NULL, flags, detach, NULL, &restart->watcher_pid,
                                    &restart->watcher, NULL, NULL, error);
}

static void stop_watcher(TaskRestart *restart)
{
    if (restart->watcher < 0)
        return;
    io_write(restart->watcher, "\n", 1);
    sysfile_close(&restart->watcher);
    waitpid(restart->watcher_pid, NULL, 0);
}

bool restart_begin(TaskRestart *restart, const BoincTask *task, GError **error)
{
    if (!boinc_client_authorise(restart->client, error) || !start_watcher(restart, error))
        return false;
    restart->since_s = clock_now_s();
    json_array_append_new(
        restart->state->suspended,
        json_pack("{ss ss}", "project_url", task->app->project_url, "task", task->name));
    return state_save(restart->state, error) &&
           boinc_client_suspend(restart->client, task->app->project_url, task->name, true, error);
}

bool restart_can_end(const TaskRestart *restart, const BoincHost *host, double least_s)
{
    const char *name = state_text(json_array_get(restart->state->suspended, 0), "task");
    bool runs = false;
    for (guint i = 0; i < host->tasks->len; i++) {
        const BoincTask *task = host->tasks->pdata[i];
        runs |= task->state == BOINC_RUNNING && g_str_equal(task->name, name);
    }
    return restart->watcher < 0 ||
           clock_now_s() - restart->since_s >= (runs ? MAX_SUSPEND_S : least_s);
}

bool restart_end(TaskRestart *restart, GError **error)
{
    json_t *list = restart->state->suspended;
    if (!restart_is_pending(restart))
        return true;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!boinc_client_suspend(restart->client,
                                  state_text(json_array_get(list, i), "project_url"),
                                  state_text(json_array_get(list, i), "task"), false, error))
            return false;
    json_array_clear(list);
    stop_watcher(restart);
    return state_save(restart->state, error);
}

BoincClient *restart_client_of(const State *state)
{
    return boinc_client_new(json_string_value(json_object_get(state->root, "data_folder")),
                            state_count(state->root, "port"));
}

static bool resume_for_governor(const char *path, GError **error)
{
    g_autoptr(State) state = state_claim(path, NULL, error);
    if (!state)
        return false;
    g_autoptr(BoincClient) client = restart_client_of(state);
    return restart_end(&(TaskRestart){client, state, .watcher = -1}, error);
}

/* A governor that has started since keeps the state locked, and resumes the task itself. */
bool restart_watch(const char *path, GError **error)
{
    char byte;
    signals_capture();
    forked_rename("govern-watcher");
    if (read(STDIN_FILENO, &byte, 1) == 1)
        return true;
    for (double until_s = clock_now_s() + WATCHER_TRIES_FOR_S; clock_now_s() < until_s;
         g_usleep(WATCHER_PAUSE_S * G_USEC_PER_SEC)) {
        g_autoptr(State) state = state_read(path, NULL);
        if (!state || json_array_size(state->suspended) == 0 || resume_for_governor(path, NULL))
            return true;
        if (signals_stop_was_asked())
            break;
    }
    return resume_for_governor(path, error);
}
