#include "commands/govern/overview.h"

#include "commands/govern/task_name.h"

/* Gives how many tasks are in the state, up to `most`. Those of other GPUs are left out. */
static unsigned list_dfs(Overview *overview, const Observer *observer, TaskPhase state,
                         unsigned most, const char *tag, const char *key)
{
    const Observation *observation = &observer->observation;
    json_t *list = json_array();
    unsigned count = 0;
    g_string_append(overview->dfs, " [");
    for (size_t i = 0; i < observation->task_count && count < most; i++) {
        if (observation->tasks[i].state != state ||
            (observer->in_use && !observation->apps[observation->tasks[i].app].cards))
            continue;
        int df = task_name_df(observation->tasks[i].name, tag);
        g_string_append_printf(overview->dfs, "%s%s", count++ ? " " : "",
                               task_name_df_label(df).text);
        json_array_append_new(list, df == TASK_NAME_NO_DF ? json_null() : json_real(df / 100.0));
    }
    g_string_append(overview->dfs, count ? "]" : "na]");
    json_object_set_new(overview->json, key, list);
    return count;
}

static unsigned most_on_a_card(const Observation *observation)
{
    unsigned counts[GOVERN_MAX_CARDS] = {0}, most = 0;
    for (const ObservedTask *task = observation->tasks;
         task < observation->tasks + observation->task_count; task++)
        if (task->state == PHASE_RUNNING && task->card >= 0 && ++counts[task->card] > most)
            most = counts[task->card];
    return most;
}

static json_t *apps_json(const Observer *observer)
{
    json_t *apps = json_array();
    for (guint i = 0; i < observer->apps->len; i++) {
        const BoincApp *app = observer->app_sources->pdata[i];
        json_array_append_new(apps,
                              json_pack("{ss ss si}", "name", app->name, "project_url",
                                        app->project_url, "x", observer->observation.apps[i].x));
    }
    return apps;
}

Overview overview_of(const Observer *observer, const BoincHost *host, const char *tag,
                     double ram_mib)
{
    const Observation *observation = &observer->observation;
    Overview overview = {
        host->tasks->len, 0, NAN, NAN, NAN, g_string_new(""), json_pack("{ss}", "event", "report")};
    double used_mib = NAN;
    for (size_t i = 0; i < observation->card_count; i++) {
        const ObservedCard *card = &observation->cards[i];
        if (observer->in_use && !(observer->in_use >> i & 1))
            continue;
        overview.vram_pct = fmax(overview.vram_pct, 100 * card->used_mib / card->total_mib);
        overview.gtt_pct =
            fmax(overview.gtt_pct,
                 100 * ((const Gpu *)observer->gpus->pdata[i])->reading.value[METRIC_GTT_USED] /
                     ram_mib);
        used_mib = fmax(used_mib, card->used_mib);
    }
    unsigned cards = MAX(__builtin_popcount(observer->in_use), 1);
    unsigned running =
        list_dfs(&overview, observer, PHASE_RUNNING, G_MAXUINT, tag, "running_df_hz");
    overview.x = MAX(most_on_a_card(observation), (running + cards - 1) / cards);
    list_dfs(&overview, observer, PHASE_WAITING, G_MAXUINT, tag, "waiting_df_hz");
    list_dfs(&overview, observer, PHASE_READY, cards, tag, "ready_df_hz");
    overview.task_gib = overview.x ? used_mib / 1024 / overview.x : NAN;
    json_put(overview.json, "queued", overview.queued);
    json_put(overview.json, "vram_pct", overview.vram_pct);
    json_put(overview.json, "gtt_pct", overview.gtt_pct);
    json_put(overview.json, "task_gib", overview.task_gib);
    json_put(overview.json, "x", overview.x);
    json_object_set_new(overview.json, "apps", apps_json(observer));
    return overview;
}
