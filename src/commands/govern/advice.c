#include "commands/govern/advice.h"

#include "commands/govern/boinc/share.h"

/* So many looks in a row with fewer tasks than X are worth a word. */
enum { SHORT_LOOKS = 6 };

void advice_init(Advice *advice, EventLog *events, BoincClient *client)
{
    *advice = (Advice){events, client,
                       .short_looks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

void advice_clear(Advice *advice)
{
    g_hash_table_unref(advice->short_looks);
}

void advice_on_password(Advice *advice)
{
    g_autoptr(GError) error = NULL;
    if (!advice->tried_password && !boinc_client_authorise(advice->client, &error))
        event_log_message(advice->events, "X cannot be changed: %s", error->message);
    advice->tried_password = true;
}

void advice_on_named_apps(Advice *advice, const GovernConfig *config, const BoincHost *host)
{
    const char *room[2];
    for (const char *const *name = config_apps(config, room); name && *name; name++) {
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
        g_autofree char *subject = g_strconcat("named ", *name, NULL);
        event_log_condition(advice->events, subject, is_there ? NULL : message);
    }
}

void advice_on_gpus(Advice *advice, const Observer *observer)
{
    for (guint i = 0; i < observer->gpus->len; i++) {
        const Gpu *gpu = observer->gpus->pdata[i];
        Label subject = units_label("GPU %d", gpu->index);
        g_autofree char *message =
            gpu->reading.state == GPU_LOST
                ? g_strdup_printf("%s is lost: %s", subject.text, gpu->reading.problem)
                : NULL;
        if (event_log_condition(advice->events, subject.text, message))
            event_log_message(advice->events, "%s can be read again", subject.text);
    }
}

void advice_on_shortfall(Advice *advice, const Observer *observer, unsigned place)
{
    const Observation *observation = &observer->observation;
    const ObservedApp *app = &observation->apps[place];
    const BoincApp *source = observer->app_sources->pdata[place];
    unsigned running = 0, others = 0, queued = 0;
    for (const ObservedTask *task = observation->tasks;
         task < observation->tasks + observation->task_count; task++) {
        running += task->app == place && task->state == PHASE_RUNNING;
        others += task->app != place && task->state == PHASE_RUNNING;
        queued +=
            task->app == place && (task->state == PHASE_READY || task->state == PHASE_WAITING);
    }
    bool is_short =
        queued > 0 && !observation->is_paused && running < app->x * __builtin_popcount(app->cards);
    unsigned looks =
        is_short ? GPOINTER_TO_UINT(g_hash_table_lookup(advice->short_looks, app->name)) + 1 : 0;
    g_hash_table_insert(advice->short_looks, g_strdup(app->name), GUINT_TO_POINTER(looks));
    if (looks != SHORT_LOOKS)
        return;
    g_autofree char *key = g_strconcat("short ", app->name, NULL);
    g_autofree char *obstacle =
        share_obstacle(advice->client, source->project_url, source->name, app->x);
    const char *why = obstacle
                          ?: others ? "other apps have shares of the GPUs"
                         : observation->shares_linger
                             ? "running tasks keep their old share until they end"
                             : NULL;
    g_autofree char *message =
        why ? g_strdup_printf("%s runs fewer tasks than its X allows: %s", source->name, why)
            : NULL;
    event_log_condition(advice->events, key, message);
}
