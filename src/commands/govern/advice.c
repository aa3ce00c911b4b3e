#include "commands/govern/advice.h"

#include "commands/govern/boinc/share.h"

/* So many looks in a row with fewer tasks than X are worth a word. */
enum { SHORT_LOOKS = 6 };

void advice_init(Advice *advice, Bulletin *bulletin, BoincClient *client)
{
    *advice = (Advice){bulletin, client,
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
        bulletin_tell(advice->bulletin, "X cannot be changed: %s", error->message);
    advice->tried_password = true;
}

void advice_on_named_apps(Advice *advice, const Mandate *mandate, const BoincHost *host)
{
    const char *room[2];
    for (const char *const *name = mandate_apps(mandate, room); name && *name; name++) {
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
        bulletin_stand(advice->bulletin, subject, is_there ? NULL : message);
    }
}

void advice_on_gpus(Advice *advice, const Survey *survey)
{
    for (guint i = 0; i < survey->gpus->len; i++) {
        const Gpu *gpu = survey->gpus->pdata[i];
        Label subject = units_label("GPU %d", gpu->index);
        g_autofree char *message =
            gpu->reading.state == GPU_LOST
                ? g_strdup_printf("%s is lost: %s", subject.text, gpu->reading.problem)
                : NULL;
        if (bulletin_stand(advice->bulletin, subject.text, message))
            bulletin_tell(advice->bulletin, "%s can be read again", subject.text);
    }
}

void advice_on_shortfall(Advice *advice, const Survey *survey, unsigned place)
{
    const Scene *scene = &survey->scene;
    const SceneApp *app = &scene->apps[place];
    const BoincApp *source = survey->app_sources->pdata[place];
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
        is_short ? GPOINTER_TO_UINT(g_hash_table_lookup(advice->short_looks, app->name)) + 1 : 0;
    g_hash_table_insert(advice->short_looks, g_strdup(app->name), GUINT_TO_POINTER(looks));
    if (looks != SHORT_LOOKS)
        return;
    g_autofree char *key = g_strconcat("short ", app->name, NULL);
    g_autofree char *obstacle =
        share_obstacle(advice->client, source->project_url, source->name, app->x);
    const char *why = obstacle
                          ?: others ? "other apps have shares of the GPUs"
                         : scene->shares_linger
                             ? "running tasks keep their old share until they end"
                             : NULL;
    g_autofree char *message =
        why ? g_strdup_printf("%s runs fewer tasks than its X allows: %s", source->name, why)
            : NULL;
    bulletin_stand(advice->bulletin, key, message);
}
