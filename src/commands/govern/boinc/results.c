#include "commands/govern/boinc/results.h"

#include "commands/govern/boinc/markup.h"

/* The client's numbers for a result's state, its process's state, and the scheduler's wish. */
enum { RESULT_DOWNLOADED = 2, RESULT_UPLOADING = 4, RESULT_UPLOADED = 5 };
enum { PROCESS_EXECUTING = 1, PROCESS_ABORTING = 5, PROCESS_QUITTING = 8, PROCESS_PAUSED = 9 };
enum { SCHEDULED = 2 };

#define FIELDS(F)                \
    F(name)                      \
    F(wu_name)                   \
    F(project_url)               \
    F(plan_class)                \
    F(version_num)               \
    F(state)                     \
    F(exit_status)               \
    F(final_elapsed_time)        \
    F(suspended_via_gui)         \
    F(project_suspended_via_gui) \
    F(edf_scheduled)             \
    F(active_task)               \
    F(active_task_state)         \
    F(scheduler_state)           \
    F(pid)                       \
    F(fraction_done)             \
    F(elapsed_time)              \
    F(current_cpu_time)          \
    F(checkpoint_cpu_time)

/* The insides of a result's elements. `at` is NULL for one that is absent. */
typedef struct {
#define DECLARE(field) Slice field;
    FIELDS(DECLARE)
} Fields;

static bool gather(Slice text, Fields *fields)
{
    for (Element element; markup_next(&text, &element);) {
#define TAKE(field) fields->field = markup_is(&element, #field) ? element.inner : fields->field;
        FIELDS(TAKE)
    }
    return text.length == 0;
}

static double number(Slice field)
{
    return field.at ? markup_number(field) : NAN;
}

static bool flag(Slice field)
{
    return field.at && number(field) != 0;
}

static bool read_fields(Slice text, Fields *fields)
{
    *fields = (Fields){.plan_class = SLICE_EMPTY};
    if (!gather(text, fields) || !fields->name.at || !fields->wu_name.at ||
        !fields->project_url.at || !known(number(fields->state)))
        return false;
    return !fields->active_task.at ||
           (gather(fields->active_task, fields) && known(number(fields->active_task_state)));
}

static void task_free(void *data)
{
    BoincTask *task = data;
    g_free(task->name);
    g_free(task->plan_class);
    g_free(task);
}

/* The client moves a task whose version has gone to another of the same plan class. */
static const BoincVersion *version_of(const BoincApp *app, const char *plan_class, unsigned wanted)
{
    const BoincVersion *found = NULL;
    for (unsigned i = 0; i < app->versions->len; i++) {
        const BoincVersion *version = &g_array_index(app->versions, BoincVersion, i);
        if (g_str_equal(version->plan_class, plan_class) && (!found || version->number == wanted))
            found = version;
    }
    return found;
}

static BoincTaskState state_of(const Fields *fields, const BoincTask *task)
{
    double state = number(fields->state), process = number(fields->active_task_state);
    if (process == PROCESS_EXECUTING || process == PROCESS_QUITTING || process == PROCESS_ABORTING)
        return BOINC_RUNNING;
    /* A paused GPU task still holds its memory, and a throttled CPU task is paused at times. */
    if (process == PROCESS_PAUSED)
        return task->vendor || number(fields->scheduler_state) == SCHEDULED ? BOINC_RUNNING
                                                                            : BOINC_WAITING;
    if (state < RESULT_DOWNLOADED)
        return BOINC_DOWNLOADING;
    if (state == RESULT_DOWNLOADED)
        return task->elapsed_s > 0 ? BOINC_WAITING : BOINC_READY;
    bool finished = state == RESULT_UPLOADING || state == RESULT_UPLOADED;
    return finished && !flag(fields->exit_status) ? BOINC_DONE : BOINC_FAILED;
}

static void read_progress(const Fields *fields, BoincTask *task)
{
    task->elapsed_s =
        number(fields->active_task.at ? fields->elapsed_time : fields->final_elapsed_time);
    task->state = state_of(fields, task);
    task->fraction_done = task->state == BOINC_DONE    ? 1
                          : task->state <= BOINC_READY ? 0
                                                       : number(fields->fraction_done);
    /* The client dates a checkpoint only in CPU time, of which a GPU task may use little. */
    double cpu_s = number(fields->current_cpu_time);
    double unsaved = cpu_s > 0 ? 1 - number(fields->checkpoint_cpu_time) / cpu_s : NAN;
    task->since_checkpoint_s = task->elapsed_s * CLAMP(unsaved, 0, 1);
    if (task->state == BOINC_RUNNING && number(fields->active_task_state) != PROCESS_ABORTING)
        task->pid = (pid_t)catalog_count(number(fields->pid));
}

static BoincTask *task_new(const Fields *fields, const Catalog *catalog)
{
    g_autofree char *url = markup_text(fields->project_url), *unit = markup_text(fields->wu_name);
    g_autofree char *plan_class = markup_text(fields->plan_class);
    unsigned wanted = catalog_count(number(fields->version_num));
    const Workunit *workunit = catalog_workunit(catalog, url, unit);
    const BoincVersion *version = workunit ? version_of(workunit->app, plan_class, wanted) : NULL;
    if (!version)
        return NULL;
    BoincTask *task = g_new(BoincTask, 1);
    *task = (BoincTask){
        .name = markup_text(fields->name),
        .plan_class = g_steal_pointer(&plan_class),
        .app = workunit->app,
        .version = wanted,
        .vendor = version->vendor,
        .suspended = flag(fields->suspended_via_gui) || flag(fields->project_suspended_via_gui),
        .urgent = flag(fields->edf_scheduled),
        .work = workunit->work,
    };
    read_progress(fields, task);
    return task;
}

GPtrArray *results_parse(Slice reply, const Catalog *catalog, unsigned *strangers, GError **error)
{
    g_autoptr(GPtrArray) tasks = g_ptr_array_new_with_free_func(task_free);
    *strangers = 0;
    Element all, result;
    bool sound = markup_find(reply, "results", &all);
    while (sound && markup_next(&all.inner, &result)) {
        Fields fields;
        if (!markup_is(&result, "result"))
            continue;
        sound = read_fields(result.inner, &fields);
        BoincTask *task = sound ? task_new(&fields, catalog) : NULL;
        if (task)
            g_ptr_array_add(tasks, task);
        else
            ++*strangers;
    }
    if (!sound || all.inner.length > 0) {
        error_set(error, ERROR_FAILED, "the BOINC client sent a broken reply to get_results");
        return NULL;
    }
    return g_steal_pointer(&tasks);
}
