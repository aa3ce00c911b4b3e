#include "commands/govern/observe.h"

#include "base/clock.h"
#include "commands/govern/boinc/share.h"
#include "commands/govern/shares.h"
#include "commands/govern/task_name.h"
#include "process/proc.h"

static const MetricSet ENERGY = METRIC_BIT(METRIC_POWER) | METRIC_BIT(METRIC_ENERGY);
static const MetricSet MEMORY = METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_MEM_TOTAL) |
                                METRIC_BIT(METRIC_GTT_USED) | METRIC_BIT(METRIC_GTT_TOTAL) |
                                METRIC_BIT(METRIC_PROCESSES);

/* Merely listing the GPUs takes a few MiB on each. */
static const double TOUCHED_ONLY_MIB = 16;

Survey *survey_new(GPtrArray *gpus, double interval_s, double base_power_w)
{
    Survey *survey = g_new(Survey, 1);
    g_ptr_array_set_size(gpus, (int)MIN(gpus->len, SCENE_MOST_CARDS));
    *survey = (Survey){.gpus = gpus,
                       .base_power_w = base_power_w,
                       .apps = g_array_new(FALSE, FALSE, sizeof(SceneApp)),
                       .tasks = g_array_new(FALSE, FALSE, sizeof(SceneTask)),
                       .app_sources = g_ptr_array_new(),
                       .task_sources = g_ptr_array_new(),
                       .texts = g_string_chunk_new(4096)};
    for (guint i = 0; i < gpus->len; i++) {
        energy_tally_init(&survey->energy[i], 2 * interval_s + 2 * GPU_PATIENCE_S);
        survey->cards[i].total_mib = NAN;
    }
    return survey;
}

void survey_free(Survey *survey)
{
    g_ptr_array_unref(survey->gpus);
    g_array_unref(survey->apps);
    g_array_unref(survey->tasks);
    g_ptr_array_unref(survey->app_sources);
    g_ptr_array_unref(survey->task_sources);
    g_string_chunk_free(survey->texts);
    g_free(survey);
}

static void read_gpus(Survey *survey, MetricSet wanted)
{
    gpus_read(survey->gpus, wanted, GPU_PATIENCE_S);
    for (guint i = 0; i < survey->gpus->len; i++) {
        const Gpu *gpu = survey->gpus->pdata[i];
        if (gpu->fresh)
            energy_tally_add(&survey->energy[i], energy_sample_of(&gpu->reading));
    }
}

void survey_read_energy(Survey *survey)
{
    read_gpus(survey, ENERGY);
}

/* An APU's own memory is a small part of the system's, and it works from the rest as well. */
static void take_card(SceneCard *card, const Gpu *gpu)
{
    const double *value = gpu->reading.value;
    bool is_apu = gpu->info.includes_cpu;
    double total_mib = value[METRIC_MEM_TOTAL] + (is_apu ? fmax(value[METRIC_GTT_TOTAL], 0) : 0);
    card->model = gpu_name(gpu);
    card->total_mib = known(total_mib) ? total_mib : card->total_mib;
    card->used_mib = gpu->reading.state == GPU_ASLEEP ? 0
                     : gpu->fresh
                         ? value[METRIC_MEM_USED] + (is_apu ? fmax(value[METRIC_GTT_USED], 0) : 0)
                         : NAN;
    card->gtt_mib = is_apu ? NAN : value[METRIC_GTT_USED];
}

/* By its process or a child of that, since the client's device numbers can be wrong. */
static void locate(Survey *survey, pid_t pid, SceneTask *task)
{
    for (guint i = 0; i < survey->gpus->len && pid > 0; i++) {
        const Gpu *gpu = survey->gpus->pdata[i];
        double mem_mib = NAN;
        bool is_there = false;
        for (guint k = 0; k < gpu->reading.processes->len; k++) {
            const GpuProcess *process = &g_array_index(gpu->reading.processes, GpuProcess, k);
            if (process->pid != pid && !process_descends_from(process->pid, pid))
                continue;
            is_there = true;
            mem_mib = known(process->mem_mib) ? fmax(mem_mib, 0) + process->mem_mib : mem_mib;
        }
        /* A program may touch every card before it settles on one. */
        if (is_there && (task->card < 0 || mem_mib > task->mem_mib)) {
            task->card = (int)i;
            task->mem_mib = mem_mib;
        }
    }
    if (task->card >= 0 && !(task->mem_mib <= TOUCHED_ONLY_MIB))
        survey->seen |= 1U << task->card;
    if (task->card >= 0 && ((const Gpu *)survey->gpus->pdata[task->card])->info.includes_cpu)
        task->mem_mib = NAN;
}

static unsigned place_of_app(Survey *survey, const BoincApp *app)
{
    guint place;
    if (g_ptr_array_find(survey->app_sources, app, &place))
        return place;
    g_autofree char *key = shares_key(app);
    SceneApp entry = {g_string_chunk_insert(survey->texts, key), share_x(app->gpu_usage), 0, 0};
    g_array_append_val(survey->apps, entry);
    g_ptr_array_add(survey->app_sources, (BoincApp *)app);
    return survey->apps->len - 1;
}

static void add_task(Survey *survey, const BoincTask *task, const Xdf *config)
{
    static const SceneState STATES[] = {
        [BOINC_DOWNLOADING] = SCENE_READY, [BOINC_READY] = SCENE_READY,
        [BOINC_RUNNING] = SCENE_RUNNING,   [BOINC_WAITING] = SCENE_WAITING,
        [BOINC_DONE] = SCENE_DONE,         [BOINC_FAILED] = SCENE_FAILED};
    int df = task_name_df(task->name, config->gravtask_tag);
    Label series = df == TASK_NAME_NO_DF ? units_label("%s", "") : task_name_series(task->name);
    Label kind = df == TASK_NAME_NO_DF
                     ? series
                     : units_label(" %s DF %s", series.text, task_name_df_label(df).text);
    g_autofree char *class_name =
        g_strdup_printf("%s %u %s%s", task->app->name, task->version, task->plan_class, kind.text);
    double stated_mib = df >= 0 && df <= XDF_MOST_DF ? 1024 * config->df_gib[df] : NAN;
    SceneTask entry = {
        .name = task->name,
        .class_name = g_string_chunk_insert_const(survey->texts, g_strchomp(class_name)),
        .app = place_of_app(survey, task->app),
        .state = STATES[task->state],
        .card = -1,
        .mem_mib = NAN,
        .guess_mib = known(stated_mib) ? stated_mib : task_name_reported_mib(series.text, df),
        .fraction_done = task->fraction_done,
        .elapsed_s = task->elapsed_s,
        .since_checkpoint_s = task->since_checkpoint_s,
        .work = task->work,
    };
    locate(survey, task->pid, &entry);
    g_array_append_val(survey->tasks, entry);
    g_ptr_array_add(survey->task_sources, (BoincTask *)task);
}

/* The client leaves out weaker cards unless it is told otherwise, so once tasks have been seen on
 * some of a vendor's cards, only those count. */
static guint32 cards_for(const Survey *survey, BoincVendors vendors)
{
    guint32 cards = 0;
    for (BoincVendors vendor = BOINC_NVIDIA; vendor <= BOINC_AMD; vendor <<= 1) {
        guint32 theirs = 0;
        for (guint i = 0; i < survey->gpus->len && vendors & (vendor | BOINC_OTHER_GPU); i++)
            if (((const Gpu *)survey->gpus->pdata[i])->backend ==
                (vendor == BOINC_AMD ? &AMDGPU_BACKEND : &NVML_BACKEND))
                theirs |= known(survey->cards[i].total_mib) ? 1U << i : 0;
        cards |= theirs & survey->seen ?: theirs;
    }
    return cards;
}

/* An app may have a version for a GPU that is not measured, such as Intel's. Its tasks must not be
 * counted on the cards that are. */
static bool is_elsewhere(const Survey *survey, const BoincTask *task)
{
    return !cards_for(survey, task->vendor) && cards_for(survey, task->app->vendors);
}

static int turn_of(const BoincTask *task)
{
    return task->state == BOINC_DOWNLOADING ? 2 : task->urgent ? 0 : 1;
}

void survey_take(Survey *survey, const BoincHost *host, const Xdf *config)
{
    read_gpus(survey, ENERGY | MEMORY);
    g_array_set_size(survey->apps, 0);
    g_array_set_size(survey->tasks, 0);
    g_ptr_array_set_size(survey->app_sources, 0);
    g_ptr_array_set_size(survey->task_sources, 0);
    g_string_chunk_clear(survey->texts);
    for (guint i = 0; i < survey->gpus->len; i++)
        take_card(&survey->cards[i], survey->gpus->pdata[i]);
    for (int turn = 0; turn <= 2; turn++) {
        for (guint i = 0; i < host->tasks->len; i++) {
            const BoincTask *task = host->tasks->pdata[i];
            if (task->vendor && turn_of(task) == turn && !is_elsewhere(survey, task) &&
                (!task->suspended || task->state == BOINC_RUNNING))
                add_task(survey, task, config);
        }
    }
    survey->in_use = 0;
    for (guint i = 0; i < survey->apps->len; i++)
        survey->in_use |= g_array_index(survey->apps, SceneApp, i).cards =
            cards_for(survey, ((const BoincApp *)survey->app_sources->pdata[i])->vendors);
    survey->scene = (Scene){
        .now_s = clock_now_s(),
        .is_paused = host->gpus_suspended,
        .shares_linger = share_effect(host) != SHARE_AT_ONCE,
        .cards = survey->cards,
        .apps = (const SceneApp *)(void *)survey->apps->data,
        .tasks = (const SceneTask *)(void *)survey->tasks->data,
        .card_count = survey->gpus->len,
        .app_count = survey->apps->len,
        .task_count = survey->tasks->len,
    };
    double base_j =
        survey->base_power_w * survey->scene.now_s / MAX(__builtin_popcount(survey->in_use), 1);
    for (guint i = 0; i < survey->gpus->len; i++) {
        survey->scene.gpu_index[i] = ((const Gpu *)survey->gpus->pdata[i])->index;
        survey->cards[i].energy_j = survey->energy[i].joules + base_j;
        survey->scene.is_stale |= survey->in_use >> i & 1 && !known(survey->cards[i].used_mib);
    }
}
