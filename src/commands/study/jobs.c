/* The list of a study's jobs, by clock limit. */
#include "commands/study/inputs.h"

#include "tabular/csv_reader.h"

enum { CLOCK, START, END, NODES, GPU_LOG, JOB_DIR, COLUMN_COUNT };

static const TableField COLUMNS[COLUMN_COUNT] = {
    [CLOCK] = {.names = "clock_limit|clock", .kind = CELL_WHOLE},
    [START] = {.names = "start|start_time", .kind = CELL_TIME},
    [END] = {.names = "end|end_time", .kind = CELL_TIME},
    [NODES] = {.names = "nodes|nnodes", .kind = CELL_WHOLE},
    [GPU_LOG] = {.names = "smi_db|gpu_log", .kind = CELL_TEXT},
    [JOB_DIR] = {.names = "job_dir|job_log", .kind = CELL_TEXT},
};

static void job_clear(void *data)
{
    g_free(((StudyJob *)data)->gpu_log);
    g_free(((StudyJob *)data)->program_log);
}

static void group_clear(void *data)
{
    g_array_unref(((JobGroup *)data)->jobs);
    g_free(((JobGroup *)data)->fault);
}

/* NULL if a new one would pass the limit. */
static JobGroup *find_group(JobList *list, double clock_mhz)
{
    guint place = list->groups->len;
    for (; place > 0; place--) {
        JobGroup *below = &g_array_index(list->groups, JobGroup, place - 1);
        if (below->clock_mhz == clock_mhz)
            return below;
        if (below->clock_mhz < clock_mhz)
            break;
    }
    if (list->groups->len == STUDY_CLOCK_LIMIT)
        return NULL;
    JobGroup group = {
        clock_mhz, g_array_new(FALSE, FALSE, sizeof(StudyJob)), {-INFINITY, INFINITY}, NULL};
    g_array_set_clear_func(group.jobs, job_clear);
    g_array_insert_val(list->groups, place, group);
    return &g_array_index(list->groups, JobGroup, place);
}

static bool read_whole(TableReader *reader, size_t column, const char *what, double *value,
                       GError **error)
{
    Slice unit, cell = table_reader_cell(reader, column);
    if (!table_reader_number(reader, column, value, &unit, error))
        return false;
    bool fits = unit.length == 0 ||
                (column == CLOCK ? slice_is(unit, "MHz") : slice_starts_with(unit, "node"));
    bool is_count = *value >= 1 && *value <= STUDY_NODE_LIMIT && *value == floor(*value);
    if (!fits || !is_count)
        return table_reader_fail(reader, error, "'%.*s' is not a whole number of %s",
                                 (int)MIN(cell.length, 60), cell.at, what);
    return true;
}

static bool read_time(JobList *list, TableReader *reader, size_t column, double *unix_s,
                      GError **error)
{
    const char *name = column == START ? "start" : "end";
    TableTime time;
    if (!table_reader_time(reader, column, column, &time, error))
        return false;
    *unix_s = time.instants.early_s;
    if (!known(*unix_s))
        return table_reader_fail(reader, error, "the job has no %s", name);
    if (time.instants.late_s != *unix_s)
        return table_reader_fail(
            reader, error,
            "the job's %s is in the hour that comes twice when clocks go back; add "
            "its offset, as in 02:30+01:00",
            name);
    list->assumes_zone |= !time.is_zoned;
    list->has_seconds |= time.resolution_s < 60;
    return true;
}

/* A relative path is tried from the working folder, then from `folder`. A folder stands for the
 * file `inside` it. */
static char *resolve(const char *path, const char *folder, const char *inside)
{
    char *first = NULL;
    for (int tried = 0; tried < (g_path_is_absolute(path) ? 1 : 2); tried++) {
        g_autofree char *place = tried ? g_build_filename(folder, path, NULL) : g_strdup(path);
        bool is_folder = inside && g_file_test(place, G_FILE_TEST_IS_DIR);
        char *file = is_folder ? g_build_filename(place, inside, NULL) : g_steal_pointer(&place);
        if (g_file_test(file, G_FILE_TEST_EXISTS)) {
            g_free(first);
            return file;
        }
        if (first && !is_folder) {
            g_free(file);
        } else {
            g_free(first);
            first = file;
        }
    }
    return first;
}

static bool read_job(JobList *list, JobGroup *group, TableReader *reader, const char *folder,
                     GError **error)
{
    StudyJob job = {0};
    double nodes;
    if (!read_time(list, reader, START, &job.span.from_s, error) ||
        !read_time(list, reader, END, &job.span.to_s, error) ||
        !read_whole(reader, NODES, "nodes", &nodes, error))
        return false;
    if (job.span.to_s <= job.span.from_s)
        return table_reader_fail(reader, error, "the job does not end after it starts");
    g_autofree char *gpu_log = table_reader_text(reader, GPU_LOG),
                    *job_dir = table_reader_text(reader, JOB_DIR);
    /* To the readers of logs, "-" would be standard input. */
    bool lacks_gpu_log = !*gpu_log || g_str_equal(gpu_log, "-");
    if (lacks_gpu_log || !*job_dir || g_str_equal(job_dir, "-"))
        return table_reader_fail(reader, error, "the job has no %s",
                                 lacks_gpu_log ? "smi_db" : "job_dir");
    job.nodes = (unsigned)nodes;
    job.gpu_log = resolve(gpu_log, folder, NULL);
    job.program_log = resolve(job_dir, folder, "log");
    g_array_append_val(group->jobs, job);
    group->window =
        (Span){MAX(group->window.from_s, job.span.from_s), MIN(group->window.to_s, job.span.to_s)};
    list->whole =
        (Span){MIN(list->whole.from_s, job.span.from_s), MAX(list->whole.to_s, job.span.to_s)};
    return true;
}

static bool read_rows(JobList *list, TableReader *reader, const char *folder, GError **error)
{
    GError *failure = NULL;
    double clock_mhz;
    for (guint rows = 1; table_reader_next(reader, &failure) &&
                         read_whole(reader, CLOCK, "MHz", &clock_mhz, &failure);
         rows++) {
        JobGroup *group = find_group(list, clock_mhz);
        if (!group || rows > STUDY_JOB_LIMIT)
            return table_reader_fail(reader, error, "there are more %s than the limit of %d",
                                     group ? "jobs" : "clock limits",
                                     group ? STUDY_JOB_LIMIT : STUDY_CLOCK_LIMIT);
        g_autoptr(GError) fault = NULL;
        if (!group->fault && !read_job(list, group, reader, folder, &fault))
            group->fault = g_strdup(fault->message);
    }
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

static void mark_shared_logs(JobList *list)
{
    /* For each path, the one group that names it; the list itself if several do. */
    g_autoptr(GHashTable) users = g_hash_table_new(g_str_hash, g_str_equal);
    for (int pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < list->groups->len; i++) {
            JobGroup *group = &g_array_index(list->groups, JobGroup, i);
            for (guint j = 0; j < group->jobs->len; j++) {
                StudyJob *job = &g_array_index(group->jobs, StudyJob, j);
                const void *user = g_hash_table_lookup(users, job->gpu_log);
                job->shares_gpu_log = user && user != group;
                g_hash_table_insert(users, job->gpu_log,
                                    job->shares_gpu_log ? (void *)list : group);
            }
        }
    }
}

JobList *job_list_read(const StudyRequest *request, GError **error)
{
    g_autoptr(TableReader) reader = table_reader_open(
        request->job_path, request->job_table, COLUMNS, COLUMN_COUNT, &request->meter.hints, error);
    if (!reader)
        return NULL;
    g_autoptr(JobList) list = g_new(JobList, 1);
    *list = (JobList){.groups = g_array_new(FALSE, FALSE, sizeof(JobGroup)),
                      .whole = {INFINITY, -INFINITY}};
    g_array_set_clear_func(list->groups, group_clear);
    g_autofree char *folder = g_path_get_dirname(request->job_path);
    if (!read_rows(list, reader, folder, error))
        return NULL;
    if (list->groups->len == 0) {
        error_set(error, ERROR_FAILED, "%s lists no jobs", csv_reader_name(request->job_path));
        return NULL;
    }
    mark_shared_logs(list);
    return g_steal_pointer(&list);
}

void job_list_free(JobList *list)
{
    g_array_unref(list->groups);
    g_free(list);
}

static int smaller_first(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

char *job_group_shape(const JobGroup *group)
{
    guint count = group->jobs->len;
    g_autofree int *nodes = g_new(int, count + 1);
    for (guint i = 0; i < count; i++)
        nodes[i] = (int)g_array_index(group->jobs, StudyJob, i).nodes;
    qsort(nodes, count, sizeof *nodes, smaller_first);
    GString *shape = g_string_new("");
    g_string_printf(shape, "%u %s of ", count, count == 1 ? "job" : "jobs");
    for (guint i = 0; i < count; i++)
        g_string_append_printf(shape, "%s%d", i ? "+" : "", nodes[i]);
    return g_string_free(g_string_append(shape, " nodes"), FALSE);
}
