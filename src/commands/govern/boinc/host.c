#include "commands/govern/boinc/host.h"

#include "commands/govern/boinc/markup.h"

static void version_clear(void *version)
{
    g_free(((BoincVersion *)version)->plan_class);
}

GArray *boinc_versions_new(void)
{
    GArray *versions = g_array_new(FALSE, FALSE, sizeof(BoincVersion));
    g_array_set_clear_func(versions, version_clear);
    return versions;
}

const BoincApp *boinc_host_app(const BoincHost *host, const char *project_url, const char *name)
{
    for (unsigned i = 0; i < host->apps->len; i++) {
        const BoincApp *app = host->apps->pdata[i];
        if (g_str_equal(app->name, name) && g_str_equal(app->project_url, project_url))
            return app;
    }
    return NULL;
}

/* The large reply to get_state, which alone lists the apps and the app of each workunit. */

/* Apps, versions and workunits follow their project as its siblings. */
typedef struct {
    Catalog *catalog;
    char *url, *name;
    GHashTable *apps;     /* of this project, by name */
    bool lists_gpus;      /* whether `present` is known */
    BoincVendors present; /* the kinds of GPU that the client has */
} Reader;

static void reader_clear(Reader *reader)
{
    g_free(reader->url);
    g_free(reader->name);
    g_hash_table_unref(reader->apps);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_clear)

static void app_free(void *data)
{
    BoincApp *app = data;
    g_free(app->project_url);
    g_free(app->project_name);
    g_free(app->name);
    g_array_unref(app->versions);
    g_free(app);
}

void catalog_free(Catalog *catalog)
{
    g_ptr_array_unref(catalog->apps);
    g_hash_table_unref(catalog->workunits);
    g_free(catalog);
}

static char *workunit_key(const char *project_url, const char *name)
{
    return g_strconcat(project_url, "\n", name, NULL);
}

const Workunit *catalog_workunit(const Catalog *catalog, const char *project_url, const char *name)
{
    g_autofree char *key = workunit_key(project_url, name);
    return g_hash_table_lookup(catalog->workunits, key);
}

static BoincVendors vendor_in(Slice parent, const char *child)
{
    g_autofree char *name = markup_child_text(parent, child);
    if (g_str_equal(name, "CPU"))
        return 0;
    if (g_str_equal(name, "NVIDIA") || g_str_equal(name, "CUDA"))
        return BOINC_NVIDIA;
    if (g_str_equal(name, "ATI"))
        return BOINC_AMD;
    return g_str_equal(name, "intel_gpu") ? BOINC_INTEL : BOINC_OTHER_GPU;
}

static bool read_project(Reader *reader, Slice text)
{
    g_free(reader->url);
    g_free(reader->name);
    reader->url = markup_child_text(text, "master_url");
    reader->name = markup_child_text(text, "project_name");
    g_hash_table_remove_all(reader->apps);
    /* A project has a back-off time for each kind of processor that the client found. */
    for (Element child; markup_next(&text, &child);) {
        if (markup_is(&child, "rsc_backoff_time")) {
            reader->lists_gpus = true;
            reader->present |= vendor_in(child.inner, "name");
        }
    }
    return *reader->url;
}

static bool read_app(Reader *reader, Slice text)
{
    if (!reader->url)
        return false;
    BoincApp *app = g_new(BoincApp, 1);
    *app = (BoincApp){.project_url = g_strdup(reader->url),
                      .project_name = g_strdup(*reader->name ? reader->name : reader->url),
                      .name = markup_child_text(text, "name"),
                      .gpu_usage = NAN,
                      .versions = boinc_versions_new()};
    g_ptr_array_add(reader->catalog->apps, app);
    g_hash_table_replace(reader->apps, app->name, app);
    return *app->name;
}

static BoincApp *app_of(const Reader *reader, Slice text)
{
    g_autofree char *name = markup_child_text(text, "app_name");
    return g_hash_table_lookup(reader->apps, name);
}

static bool read_version(Reader *reader, Slice text)
{
    BoincApp *app = app_of(reader, text);
    if (!app)
        return false;
    BoincVersion version = {.plan_class = markup_child_text(text, "plan_class"),
                            .number = catalog_count(markup_child_number(text, "version_num")),
                            .gpu_usage = NAN,
                            .cpu_usage = markup_child_number(text, "avg_ncpus")};
    Element coproc;
    while (markup_next(&text, &coproc)) {
        if (markup_is(&coproc, "coproc")) {
            version.vendor = vendor_in(coproc.inner, "type");
            version.gpu_usage = markup_child_number(coproc.inner, "count");
            version.gpu_missing = reader->lists_gpus && !(reader->present & version.vendor);
            break;
        }
    }
    g_array_append_val(app->versions, version);
    if (boinc_version_has_gpu(&version)) {
        app->vendors |= version.vendor;
        app->gpu_usage = min_known(app->gpu_usage, version.gpu_usage);
    }
    return version.vendor ? known(version.gpu_usage) : text.length == 0;
}

static bool read_workunit(Reader *reader, Slice text)
{
    const BoincApp *app = app_of(reader, text);
    if (!app)
        return false;
    g_autofree char *name = markup_child_text(text, "name");
    Workunit *workunit = g_new(Workunit, 1);
    *workunit = (Workunit){app, markup_child_number(text, "rsc_fpops_est")};
    g_hash_table_replace(reader->catalog->workunits, workunit_key(reader->url, name), workunit);
    return true;
}

static bool read_host(Reader *reader, Slice text)
{
    Catalog *catalog = reader->catalog;
    catalog->cpus = markup_child_number(text, "p_ncpus");
    Element all, kind;
    if (markup_find(text, "coprocs", &all))
        while (markup_next(&all.inner, &kind))
            catalog->gpus = max_known(catalog->gpus, markup_child_number(kind.inner, "count"));
    return true;
}

static bool read_element(Reader *reader, const Element *element)
{
    static const struct {
        const char *name;
        bool (*read)(Reader *, Slice);
    } PARTS[] = {{"workunit", read_workunit},
                 {"project", read_project},
                 {"app", read_app},
                 {"app_version", read_version},
                 {"host_info", read_host}};
    static const struct {
        const char *name;
        unsigned weight;
    } DIGITS[] = {{"core_client_major_version", 10000},
                  {"core_client_minor_version", 100},
                  {"core_client_release", 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(PARTS); i++)
        if (markup_is(element, PARTS[i].name))
            return PARTS[i].read(reader, element->inner);
    for (size_t i = 0; i < G_N_ELEMENTS(DIGITS); i++)
        if (markup_is(element, DIGITS[i].name))
            reader->catalog->version +=
                DIGITS[i].weight * MIN(catalog_count(markup_number(element->inner)), 99);
    return true;
}

Catalog *catalog_parse(Slice reply, GError **error)
{
    g_autoptr(Catalog) catalog = g_new(Catalog, 1);
    *catalog = (Catalog){0, NAN, NAN, g_ptr_array_new_with_free_func(app_free),
                         g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    g_auto(Reader) reader = {catalog, .apps = g_hash_table_new(g_str_hash, g_str_equal)};
    Element state, element;
    bool is_valid = markup_find(reply, "client_state", &state);
    while (is_valid && markup_next(&state.inner, &element))
        is_valid = read_element(&reader, &element);
    if (!is_valid || state.inner.length > 0 || catalog->version == 0) {
        error_set(error, ERROR_FAILED, "the BOINC client sent a broken reply to get_state");
        return NULL;
    }
    return g_steal_pointer(&catalog);
}

/* The reply to get_results, as tasks. */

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
        .gpu_missing = version->gpu_missing,
        .urgent = flag(fields->edf_scheduled),
        .work = workunit->work,
    };
    read_progress(fields, task);
    return task;
}

GPtrArray *boinc_tasks_parse(Slice reply, const Catalog *catalog, unsigned *unknown_tasks,
                             GError **error)
{
    g_autoptr(GPtrArray) tasks = g_ptr_array_new_with_free_func(task_free);
    *unknown_tasks = 0;
    Element all, result;
    bool is_valid = markup_find(reply, "results", &all);
    while (is_valid && markup_next(&all.inner, &result)) {
        Fields fields;
        if (!markup_is(&result, "result"))
            continue;
        is_valid = read_fields(result.inner, &fields);
        BoincTask *task = is_valid ? task_new(&fields, catalog) : NULL;
        if (task)
            g_ptr_array_add(tasks, task);
        else
            ++*unknown_tasks;
    }
    if (!is_valid || all.inner.length > 0) {
        error_set(error, ERROR_FAILED, "the BOINC client sent a broken reply to get_results");
        return NULL;
    }
    return g_steal_pointer(&tasks);
}
