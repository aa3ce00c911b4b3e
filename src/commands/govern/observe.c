#include "commands/govern/observe.h"

#include "base/clock.h"
#include "commands/govern/boinc/share.h"
#include "commands/govern/diagnosis.h"
#include "commands/govern/shares.h"
#include "commands/govern/task_name.h"
#include "process/proc.h"

static const MetricSet MEMORY = METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_MEM_TOTAL) |
                                METRIC_BIT(METRIC_GTT_USED) | METRIC_BIT(METRIC_GTT_TOTAL) |
                                METRIC_BIT(METRIC_PROCESSES);

/* Merely listing the GPUs takes a few MiB on each. */
static const double TOUCHED_ONLY_MIB = 16;

Observer *observer_new(GPtrArray *gpus, double base_power_w)
{
    Observer *observer = g_new(Observer, 1);
    g_ptr_array_set_size(gpus, (int)MIN(gpus->len, GOVERN_MAX_CARDS));
    *observer = (Observer){.gpus = gpus,
                           .base_power_w = base_power_w,
                           .apps = g_array_new(FALSE, FALSE, sizeof(ObservedApp)),
                           .tasks = g_array_new(FALSE, FALSE, sizeof(ObservedTask)),
                           .app_sources = g_ptr_array_new(),
                           .task_sources = g_ptr_array_new(),
                           .texts = g_string_chunk_new(4096)};
    for (guint i = 0; i < gpus->len; i++)
        observer->cards[i].total_mib = NAN;
    /* The governor asks for its readings, so the sampler's own ticks are rare. */
    observer->sampler = sampler_new(gpus, NULL, &(SamplerSpec){.interval_s = 30});
    sampler_start(observer->sampler);
    return observer;
}

void observer_free(Observer *observer)
{
    sampler_free(observer->sampler);
    g_ptr_array_unref(observer->gpus);
    g_array_unref(observer->apps);
    g_array_unref(observer->tasks);
    g_ptr_array_unref(observer->app_sources);
    g_ptr_array_unref(observer->task_sources);
    g_string_chunk_free(observer->texts);
    g_free(observer);
}

void observer_follow_energy(Observer *observer, bool closely)
{
    for (guint i = 0; i < observer->gpus->len; i++)
        sampler_set_plan(observer->sampler, i,
                         &(GpuPlan){{{ENERGY_METRICS, 0}}, .coarse = !closely});
}

/* An APU has little memory of its own, so the system memory that it can use (GTT) counts too. */
static void update_card(ObservedCard *card, const Gpu *gpu)
{
    const double *value = gpu->reading.value;
    bool is_apu = gpu->info.includes_cpu;
    double total_mib =
        value[METRIC_MEM_TOTAL] + (is_apu ? max_known(value[METRIC_GTT_TOTAL], 0) : 0);
    card->model = gpu_name(gpu);
    card->total_mib = known(total_mib) ? total_mib : card->total_mib;
    card->used_mib =
        gpu->reading.state == GPU_ASLEEP ? 0
        : gpu->fresh ? value[METRIC_MEM_USED] + (is_apu ? max_known(value[METRIC_GTT_USED], 0) : 0)
                     : NAN;
    card->gtt_mib = is_apu ? NAN : value[METRIC_GTT_USED];
}

/* Finds the task's card from its process or a child of it: the client's device numbers can be
 * wrong. */
static void find_card(Observer *observer, pid_t pid, ObservedTask *task)
{
    for (guint i = 0; i < observer->gpus->len && pid > 0; i++) {
        const Gpu *gpu = observer->gpus->pdata[i];
        double mem_mib = NAN;
        bool is_there = false;
        for (guint k = 0; k < gpu->reading.processes->len; k++) {
            const GpuProcess *process = &g_array_index(gpu->reading.processes, GpuProcess, k);
            if (process->pid != pid && !process_descends_from(process->pid, pid))
                continue;
            is_there = true;
            mem_mib = sum_known(mem_mib, process->mem_mib);
        }
        /* A program may touch every card before it settles on one. */
        if (is_there && (task->card < 0 || mem_mib > task->mem_mib)) {
            task->card = (int)i;
            task->mem_mib = mem_mib;
        }
    }
    if (task->card >= 0 && (!known(task->mem_mib) || task->mem_mib > TOUCHED_ONLY_MIB))
        observer->seen |= 1U << task->card;
    if (task->card >= 0 && ((const Gpu *)observer->gpus->pdata[task->card])->info.includes_cpu)
        task->mem_mib = NAN;
}

static unsigned index_of_app(Observer *observer, const BoincApp *app)
{
    guint index;
    if (g_ptr_array_find(observer->app_sources, app, &index))
        return index;
    g_autofree char *key = shares_key(app);
    ObservedApp entry = {g_string_chunk_insert(observer->texts, key), share_x(app->gpu_usage), 0,
                         0};
    g_array_append_val(observer->apps, entry);
    g_ptr_array_add(observer->app_sources, (BoincApp *)app);
    return observer->apps->len - 1;
}

static void add_task(Observer *observer, const BoincTask *task, const Xdf *xdf)
{
    static const TaskPhase STATES[] = {
        [BOINC_DOWNLOADING] = PHASE_READY, [BOINC_READY] = PHASE_READY,
        [BOINC_RUNNING] = PHASE_RUNNING,   [BOINC_WAITING] = PHASE_WAITING,
        [BOINC_DONE] = PHASE_DONE,         [BOINC_FAILED] = PHASE_FAILED};
    int df = task_name_df(task->name, xdf->gravtask_tag);
    Label series = df == TASK_NAME_NO_DF ? units_label("%s", "") : task_name_series(task->name);
    Label kind = df == TASK_NAME_NO_DF
                     ? series
                     : units_label(" %s DF %s", series.text, task_name_df_label(df).text);
    g_autofree char *class_name =
        g_strdup_printf("%s %u %s%s", task->app->name, task->version, task->plan_class, kind.text);
    double stated_mib = df >= 0 && df <= XDF_MOST_DF ? 1024 * xdf->df_gib[df] : NAN;
    ObservedTask entry = {
        .name = task->name,
        .class_name = g_string_chunk_insert_const(observer->texts, g_strchomp(class_name)),
        .app = index_of_app(observer, task->app),
        .state = STATES[task->state],
        .card = -1,
        .mem_mib = NAN,
        .guess_mib = task_name_guess_mib(series.text, df, stated_mib),
        .fraction_done = task->fraction_done,
        .elapsed_s = task->elapsed_s,
        .since_checkpoint_s = task->since_checkpoint_s,
        .work = task->work,
    };
    find_card(observer, task->pid, &entry);
    g_array_append_val(observer->tasks, entry);
    g_ptr_array_add(observer->task_sources, (BoincTask *)task);
}

/* The client leaves out weaker cards unless it is told otherwise, so once tasks have been seen on
 * some of a vendor's cards, only those count. */
static guint32 cards_for(const Observer *observer, BoincVendors vendors)
{
    guint32 cards = 0;
    for (BoincVendors vendor = BOINC_NVIDIA; vendor <= BOINC_AMD; vendor <<= 1) {
        guint32 theirs = 0;
        for (guint i = 0; i < observer->gpus->len && vendors & (vendor | BOINC_OTHER_GPU); i++)
            if (((const Gpu *)observer->gpus->pdata[i])->backend ==
                (vendor == BOINC_AMD ? &AMDGPU_BACKEND : &NVML_BACKEND))
                theirs |= known(observer->cards[i].total_mib) ? 1U << i : 0;
        cards |= theirs & observer->seen ?: theirs;
    }
    return cards;
}

/* An app may have a version for a GPU that is not measured, such as Intel's. Its tasks must not be
 * counted on the cards that are. */
static bool is_on_unmeasured_gpu(const Observer *observer, const BoincTask *task)
{
    return !cards_for(observer, task->vendor) && cards_for(observer, task->app->vendors);
}

static int start_priority(const BoincTask *task)
{
    return task->state == BOINC_DOWNLOADING ? 2 : task->urgent ? 0 : 1;
}

/* A queue that is suspended as a whole fills the card the moment it is resumed, so it is planned
 * for, as while GPU computing is off. */
static bool is_all_suspended(const BoincHost *host)
{
    TaskCounts counts = diagnosis_count(host, NULL);
    return counts.suspended > 0 && counts.running + counts.runnable + counts.downloading == 0;
}

void observer_update(Observer *observer, const BoincHost *host, const Xdf *xdf)
{
    const Snapshot *snapshot = sampler_read(observer->sampler, ENERGY_METRICS | MEMORY);
    g_array_set_size(observer->apps, 0);
    g_array_set_size(observer->tasks, 0);
    g_ptr_array_set_size(observer->app_sources, 0);
    g_ptr_array_set_size(observer->task_sources, 0);
    g_string_chunk_clear(observer->texts);
    for (guint i = 0; i < observer->gpus->len; i++)
        update_card(&observer->cards[i], observer->gpus->pdata[i]);
    bool all_suspended = is_all_suspended(host);
    for (int priority = 0; priority <= 2; priority++) {
        for (guint i = 0; i < host->tasks->len; i++) {
            const BoincTask *task = host->tasks->pdata[i];
            if (task->vendor && start_priority(task) == priority &&
                !is_on_unmeasured_gpu(observer, task) &&
                (!task->suspended || all_suspended || task->state == BOINC_RUNNING))
                add_task(observer, task, xdf);
        }
    }
    observer->in_use = 0;
    for (guint i = 0; i < observer->apps->len; i++)
        observer->in_use |= g_array_index(observer->apps, ObservedApp, i).cards =
            cards_for(observer, ((const BoincApp *)observer->app_sources->pdata[i])->vendors);
    observer->observation = (Observation){
        .now_s = clock_now_s(),
        .is_paused = host->gpu_suspend_reason != 0 || all_suspended,
        .shares_linger = share_effect(host) != SHARE_AT_ONCE,
        .cards = observer->cards,
        .apps = (const ObservedApp *)(void *)observer->apps->data,
        .tasks = (const ObservedTask *)(void *)observer->tasks->data,
        .card_count = observer->gpus->len,
        .app_count = observer->apps->len,
        .task_count = observer->tasks->len,
    };
    double base_j = observer->base_power_w * observer->observation.now_s /
                    MAX(__builtin_popcount(observer->in_use), 1);
    for (guint i = 0; i < observer->gpus->len; i++) {
        observer->observation.gpu_index[i] = ((const Gpu *)observer->gpus->pdata[i])->index;
        observer->cards[i].energy_j = snapshot->gpus[i].state.energy.joules + base_j;
        observer->observation.is_stale |=
            observer->in_use >> i & 1 && !known(observer->cards[i].used_mib);
    }
}
