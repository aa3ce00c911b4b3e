/* Sorts a study's jobs into groups that ran side by side. */
#include "commands/study/inputs.h"

static int compare(double a, double b)
{
    return (a > b) - (a < b);
}

static int by_limit_and_start(const void *left, const void *right, void *knob)
{
    const StudyJob *a = left, *b = right;
    return compare(a->limits[*(StudyKnob *)knob], b->limits[*(StudyKnob *)knob])
               ?: compare(a->span.from_s, b->span.from_s);
}

static int smaller_first(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* The jobs and their sizes in words, the same for groups that fill the racks alike. */
static char *shape_of(const StudyJob *jobs, guint count)
{
    g_autofree int *nodes = g_new(int, count + 1);
    for (guint i = 0; i < count; i++)
        nodes[i] = (int)jobs[i].nodes;
    qsort(nodes, count, sizeof *nodes, smaller_first);
    GString *shape = g_string_new("");
    g_string_printf(shape, "%u %s of ", count, count == 1 ? "job" : "jobs");
    for (guint i = 0; i < count; i++)
        g_string_append_printf(shape, "%s%d", i ? "+" : "", nodes[i]);
    return g_string_free(g_string_append(shape, " nodes"), FALSE);
}

/* Splits the jobs of one limit. A job that starts once another has ended begins the next repeat.
 * If a row could not be read, its repeat is not known, so the whole limit fails. */
static void add_repeats(JobList *list, StudyJob *jobs, guint count)
{
    const char *fault = NULL;
    for (guint i = 0; i < count && !fault; i++)
        fault = jobs[i].fault;
    for (guint first = 0, end, repeat = 1; first < count; first = end, repeat++) {
        Span window = jobs[first].span;
        for (end = first + 1; end < count && (fault || jobs[end].span.from_s < window.to_s); end++)
            window = (Span){jobs[end].span.from_s, MIN(window.to_s, jobs[end].span.to_s)};
        JobGroup group = {.limit = jobs->limits[list->knob],
                          .repeat = end - first < count ? repeat : 0,
                          .jobs = jobs + first,
                          .count = end - first,
                          .window = window,
                          .fault = g_strdup(fault)};
        g_array_append_val(list->groups, group);
    }
}

typedef struct {
    guint limits;      /* that have a group of this shape */
    double last_limit; /* of those */
} ShapeCount;

/* The shape of most limits. Of two that are as common, the smaller is taken to have lost a job. */
static char *find_usual_shape(const JobList *list)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    char *usual = NULL;
    guint most = 0;
    double most_nodes = 0;
    for (guint i = 0; i < list->groups->len; i++) {
        const JobGroup *group = &g_array_index(list->groups, JobGroup, i);
        if (group->fault)
            continue;
        g_autofree char *shape = shape_of(group->jobs, group->count);
        ShapeCount *count = g_hash_table_lookup(counts, shape);
        if (!count)
            g_hash_table_insert(counts, g_strdup(shape), count = g_new0(ShapeCount, 1));
        count->limits += count->last_limit != group->limit;
        count->last_limit = group->limit;
        double nodes = 0;
        for (guint j = 0; j < group->count; j++)
            nodes += group->jobs[j].nodes;
        if (count->limits > most || (count->limits == most && nodes > most_nodes)) {
            g_free(usual);
            usual = g_steal_pointer(&shape);
            most = count->limits;
            most_nodes = nodes;
        }
    }
    return usual;
}

/* If the repeats from `first` on only make the usual shape together, they are one group whose jobs
 * failed to overlap. */
static void join_false_repeats(JobList *list, guint first, const char *usual,
                               const StudyRequest *request)
{
    JobGroup *group = &g_array_index(list->groups, JobGroup, first);
    guint repeats = 1, count = group->count;
    while (first + repeats < list->groups->len && group[repeats].limit == group->limit)
        count += group[repeats++].count;
    g_autofree char *shape = shape_of(group->jobs, count);
    if (g_strcmp0(shape, usual) != 0)
        return;
    GTimeZone *zone = request->meter.hints.zone;
    group->fault =
        g_strdup_printf("the jobs in %s do not overlap: one ends at %s, one starts at %s",
                        request->job_path, zone_label(zone, group->window.to_s).text,
                        zone_label(zone, group->jobs[count - 1].span.from_s).text);
    group->repeat = 0;
    group->count = count;
    g_array_remove_range(list->groups, first + 1, repeats - 1);
}

static void check_shapes(JobList *list, const StudyRequest *request)
{
    g_autofree char *usual = find_usual_shape(list);
    for (guint i = 0; i < list->groups->len; i++) {
        JobGroup *group = &g_array_index(list->groups, JobGroup, i);
        if (group->repeat == 1)
            join_false_repeats(list, i, usual, request);
        g_autofree char *shape = shape_of(group->jobs, group->count);
        if (!group->fault && g_strcmp0(shape, usual) != 0)
            group->fault = g_strdup_printf("%s lists %s, but other limits have %s; racks that are "
                                           "not filled alike cannot be compared",
                                           request->job_path, shape, usual);
    }
}

/* Records that the group names the path, and returns whether another does too. */
static bool is_shared(GHashTable *users, char *path, JobGroup *group)
{
    if (!path)
        return false;
    const void *user = g_hash_table_lookup(users, path);
    bool has_other = user && user != group;
    g_hash_table_insert(users, path, has_other ? (void *)users : group);
    return has_other;
}

static void find_shared_logs(JobList *list)
{
    g_autoptr(GHashTable) gpu_logs = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) program_logs = g_hash_table_new(g_str_hash, g_str_equal);
    /* The first to name a log learns of the others in the second pass. */
    for (guint i = 0, count = list->groups->len; i < 2 * count; i++) {
        JobGroup *group = &g_array_index(list->groups, JobGroup, i < count ? i : i - count);
        for (StudyJob *job = group->jobs; job < group->jobs + group->count; job++) {
            job->shares_gpu_log = is_shared(gpu_logs, job->gpu_log, group);
            if (is_shared(program_logs, job->program_log, group) && !group->fault)
                group->fault = g_strdup_printf(
                    "%s is also the log of another limit or repeat, so it cannot give this one's "
                    "performance",
                    job->program_log);
        }
    }
}

/* A database has a table for each limit, so only repeats share that. */
static void find_shared_tables(StudyJob *jobs, guint count, const JobList *list, guint first_group)
{
    g_autoptr(GHashTable) users = g_hash_table_new(g_str_hash, g_str_equal);
    for (int pass = 0; pass < 2; pass++) {
        JobGroup *group = &g_array_index(list->groups, JobGroup, first_group);
        for (StudyJob *job = jobs; job < jobs + count; job++) {
            group += job == group->jobs + group->count;
            job->shares_gpu_table = is_shared(users, job->gpu_log, group);
        }
    }
}

bool job_list_form_groups(JobList *list, const StudyRequest *request, GError **error)
{
    g_array_sort_with_data(list->jobs, by_limit_and_start, &list->knob);
    StudyJob *jobs = (StudyJob *)list->jobs->data;
    for (guint first = 0, end = 0, limits = 1; first < list->jobs->len; first = end, limits++) {
        while (end < list->jobs->len &&
               jobs[end].limits[list->knob] == jobs[first].limits[list->knob])
            end++;
        guint first_group = list->groups->len;
        add_repeats(list, jobs + first, end - first);
        find_shared_tables(jobs + first, end - first, list, first_group);
        if (limits > STUDY_SETTING_LIMIT)
            return error_fail(error, "%s has more %ss than the limit of %d", request->job_path,
                              STUDY_KNOBS[list->knob].name, STUDY_SETTING_LIMIT);
        if (list->groups->len > STUDY_WINDOW_LIMIT)
            return error_fail(error, "%s has more repeats in all than the limit of %d",
                              request->job_path, STUDY_WINDOW_LIMIT);
    }
    check_shapes(list, request);
    find_shared_logs(list);
    return true;
}
