#include "commands/study/study.h"

#include "commands/study/inputs.h"
#include "optimize/pareto.h"

static const double SECONDS_PER_YEAR = 365 * SECONDS_PER_DAY;
static const double USUAL_LIMITS_PCT[] = {5, 10, INFINITY}, HEADLINE_LIMIT_PCT = 10;

typedef struct {
    const char *format; /* tells one kind of note from another */
    char *first;
    guint count;
} StudyNote;

static void note_clear(void *note)
{
    g_free(((StudyNote *)note)->first);
}

GArray *study_notes_new(void)
{
    GArray *notes = g_array_new(FALSE, FALSE, sizeof(StudyNote));
    g_array_set_clear_func(notes, note_clear);
    return notes;
}

void study_notes_add(GArray *notes, const char *format, ...)
{
    for (guint i = 0; i < notes->len; i++) {
        StudyNote *note = &g_array_index(notes, StudyNote, i);
        if (note->format == format) {
            note->count++;
            return;
        }
    }
    va_list args;
    va_start(args, format);
    StudyNote note = {format, g_strdup_vprintf(format, args), 1};
    va_end(args);
    g_array_append_val(notes, note);
}

char *study_notes_text(const GArray *notes, guint index)
{
    const StudyNote *note = &g_array_index(notes, StudyNote, index);
    return note->count == 1
               ? g_strdup(note->first)
               : g_strdup_printf("%s (and %u more alike)", note->first, note->count - 1);
}

typedef struct {
    Study *study;
    const JobList *list;
    const MeterLog *meter;
    GpuLogs *gpu_logs;
    const char *usual_shape;
    const char *log_of_format[2]; /* a log in Grid's old format, and one in its new */
} Pass;

static bool check_jobs(const Pass *pass, const JobGroup *group, GError **error)
{
    const char *path = pass->study->request->job_path;
    if (group->fault)
        return error_fail(error, "%s", group->fault);
    g_autofree char *shape = job_group_shape(group);
    if (g_strcmp0(shape, pass->usual_shape) != 0)
        return error_fail(error,
                          "%s lists %s, but other limits have %s; racks that are not filled alike "
                          "cannot be compared",
                          path, shape, pass->usual_shape);
    if (group->window.from_s >= group->window.to_s)
        return error_fail(error, "the jobs in %s do not overlap: one ends at %s, one starts at %s",
                          path, zone_label(pass->meter->zone, group->window.to_s).text,
                          zone_label(pass->meter->zone, group->window.from_s).text);
    return true;
}

static void note_overlapping_job(const Pass *pass, const JobGroup *group)
{
    for (guint i = 0; i < pass->list->groups->len; i++) {
        const JobGroup *other = &g_array_index(pass->list->groups, JobGroup, i);
        for (guint j = 0; other != group && j < other->jobs->len; j++) {
            Span span = g_array_index(other->jobs, StudyJob, j).span;
            if (span.from_s >= group->window.to_s || span.to_s <= group->window.from_s)
                continue;
            study_notes_add(pass->study->notes,
                            "the rack figures at %.0f MHz include a job that ran at %.0f MHz",
                            group->clock_mhz, other->clock_mhz);
            return;
        }
    }
}

static bool add_racks(const Pass *pass, StudyRow *row, GError **error)
{
    const guint enough_samples = 5;
    MeterWindow racks;
    if (!meter_log_window(pass->meter, row->window, &racks, error))
        return false;
    if (meter_window_lacks_samples(&racks))
        study_notes_add(
            pass->study->notes, "%s lacks samples at %.0f MHz, where power is interpolated over %s",
            pass->meter->name, row->clock_mhz, units_duration(racks.longest_step_s).text);
    if (racks.samples < enough_samples)
        study_notes_add(
            pass->study->notes,
            "%s has few samples at %.0f MHz (%u in the window), so rack power depends on "
            "readings from before and after the jobs",
            pass->meter->name, row->clock_mhz, racks.samples);
    row->rack_energy_j = racks.energy_j;
    row->rack_median_w = racks.median_w;
    row->cost[STUDY_RACKS].power_w = racks.mean_w;
    return true;
}

static bool add_jobs(Pass *pass, const JobGroup *group, StudyRow *row, GError **error)
{
    const StudyRequest *request = pass->study->request;
    g_autofree double *by_metric = g_new(double, request->metric_count * row->jobs);
    for (guint i = 0; i < row->jobs; i++) {
        const StudyJob *job = &g_array_index(group->jobs, StudyJob, i);
        NodeUse node;
        double metrics[STUDY_METRIC_LIMIT];
        bool is_new_format;
        if (!gpu_logs_read(pass->gpu_logs, group, job, &node, error) ||
            !program_log_read(job->program_log, request, metrics, &is_new_format,
                              pass->study->notes, error))
            return false;
        pass->log_of_format[is_new_format] = job->program_log;
        row->nodes += job->nodes;
        row->gpus += job->nodes * node.gpus;
        row->gpu_energy_j += job->nodes * node.energy_j;
        row->gpu_mean_w += job->nodes * node.mean_w;
        row->cost[STUDY_GPUS].power_w += job->nodes * node.window_w;
        row->work_per_s += job->nodes * metrics[request->work_metric];
        for (size_t m = 0; m < request->metric_count; m++)
            by_metric[m * row->jobs + i] = metrics[m];
    }
    for (size_t m = 0; m < request->metric_count; m++)
        row->metrics[m] = stats_estimate(by_metric + m * row->jobs, row->jobs);
    return true;
}

/* The racks hold the GPUs, so they cannot take less. */
static bool check_power(const Pass *pass, const StudyRow *row, GError **error)
{
    const double wrong_unit_factor = 100;
    double racks_w = row->cost[STUDY_RACKS].power_w, gpus_w = row->cost[STUDY_GPUS].power_w;
    if (pass->meter->assumes_watts && racks_w * wrong_unit_factor < gpus_w)
        return error_fail(error,
                          "%s gives %s W for racks whose GPUs took %s W; name its unit with "
                          "--meter-unit, or its decimal mark with --decimal",
                          pass->meter->name, units_significant(racks_w).text,
                          units_significant(gpus_w).text);
    if (racks_w < gpus_w)
        study_notes_add(pass->study->notes,
                        "%s gives less power at %.0f MHz than the GPUs alone took; check "
                        "--meter-columns",
                        pass->meter->name, row->clock_mhz);
    if (racks_w > wrong_unit_factor * gpus_w)
        study_notes_add(pass->study->notes,
                        "%s gives %.0f times the power that the GPUs took at %.0f MHz; check "
                        "--meter-unit and --meter-columns",
                        pass->meter->name, racks_w / gpus_w, row->clock_mhz);
    return true;
}

static void add_failure(Study *study, double clock_mhz, const char *message)
{
    guint place = study->failures->len;
    while (place > 0 &&
           g_array_index(study->failures, StudyFailure, place - 1).clock_mhz > clock_mhz)
        place--;
    StudyFailure failure = {clock_mhz, g_strdup(message)};
    g_array_insert_val(study->failures, place, failure);
}

static void add_group(Pass *pass, const JobGroup *group)
{
    StudyRow row = {
        .clock_mhz = group->clock_mhz, .window = group->window, .jobs = group->jobs->len};
    g_autoptr(GError) error = NULL;
    if (check_jobs(pass, group, &error) && add_racks(pass, &row, &error) &&
        add_jobs(pass, group, &row, &error) && check_power(pass, &row, &error)) {
        note_overlapping_job(pass, group);
        g_array_append_val(pass->study->rows, row);
    } else {
        add_failure(pass->study, group->clock_mhz, error->message);
    }
}

/* The shape of most limits. Of two that are as common, the smaller is taken to have lost a job. */
static char *find_usual_shape(const JobList *list)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    char *usual = NULL;
    guint most = 0;
    double most_nodes = 0;
    for (guint i = 0; i < list->groups->len; i++) {
        const JobGroup *group = &g_array_index(list->groups, JobGroup, i);
        if (group->fault)
            continue;
        char *shape = job_group_shape(group);
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, shape)) + 1;
        double nodes = 0;
        for (guint j = 0; j < group->jobs->len; j++)
            nodes += g_array_index(group->jobs, StudyJob, j).nodes;
        if (count > most || (count == most && nodes > most_nodes)) {
            g_free(usual);
            usual = g_strdup(shape);
            most = count;
            most_nodes = nodes;
        }
        g_hash_table_insert(counts, shape, GUINT_TO_POINTER(count));
    }
    return usual;
}

/* The count of GPUs that most rows have; the greater, of two that are as common. */
static double usual_gpu_count(const StudyRow *rows, size_t count)
{
    double usual = 0;
    for (size_t i = 0, most = 0; i < count; i++) {
        size_t alike = 0;
        for (size_t j = 0; j < count; j++)
            alike += rows[j].gpus == rows[i].gpus;
        if (alike > most || (alike == most && rows[i].gpus > usual)) {
            most = alike;
            usual = rows[i].gpus;
        }
    }
    return usual;
}

/* A log that lacks a GPU would make its clock limit seem to use less energy. */
static void drop_odd_gpu_counts(Study *study)
{
    double usual = usual_gpu_count((const StudyRow *)study->rows->data, study->rows->len);
    for (guint i = study->rows->len; i-- > 0;) {
        const StudyRow *row = &g_array_index(study->rows, StudyRow, i);
        if (fabs(row->gpus - usual) < 0.5)
            continue;
        g_autofree char *message =
            g_strdup_printf("the GPU logs that %s names make %g GPUs, but other limits have %g",
                            study->request->job_path, row->gpus, usual);
        add_failure(study, row->clock_mhz, message);
        g_array_remove_index(study->rows, i);
    }
}

static void note_inputs(const Pass *pass)
{
    const StudyRequest *request = pass->study->request;
    GArray *notes = pass->study->notes;
    if (pass->list->assumes_zone != pass->meter->assumes_zone && !request->names_zone)
        study_notes_add(notes,
                        "the times in %s name no zone and are read in this machine's, as in %s; "
                        "give --timezone if that is wrong",
                        pass->list->assumes_zone ? request->job_path : pass->meter->name,
                        zone_label(pass->meter->zone, pass->list->whole.from_s).text);
    if (!pass->list->has_seconds)
        study_notes_add(notes,
                        "the times in %s have no seconds, so each window may be a minute off",
                        request->job_path);
    if (pass->log_of_format[0] && pass->log_of_format[1])
        study_notes_add(notes,
                        "%s is in Grid's old format and %s in its new, which gives about 1%% less",
                        pass->log_of_format[0], pass->log_of_format[1]);
}

static void choose(Study *study, StudyScope scope, const Cost *costs, double limit_pct)
{
    gssize best = pareto_best(costs, study->rows->len, 1 / study->reference->work_per_s, limit_pct);
    const StudyRow *row = &g_array_index(study->rows, StudyRow, best);
    double year_kwh = study->reference->cost[scope].power_w * SECONDS_PER_YEAR / JOULES_PER_KWH;
    double saved_kwh = year_kwh * row->cost[scope].saved_pct / 100;
    StudyChoice choice = {scope, limit_pct, row, saved_kwh,
                          saved_kwh * study->request->price_per_kwh};
    g_array_append_val(study->choices, choice);
}

static void compare_in_scope(Study *study, StudyScope scope)
{
    StudyRow *rows = (StudyRow *)study->rows->data;
    guint count = study->rows->len;
    double reference_j = study->reference->cost[scope].power_w / study->reference->work_per_s;
    g_autofree Cost *costs = g_new(Cost, count);
    g_autofree bool *on_front = g_new(bool, count);
    for (guint i = 0; i < count; i++)
        costs[i] = (Cost){1 / rows[i].work_per_s, rows[i].cost[scope].power_w / rows[i].work_per_s};
    pareto_find(costs, count, on_front);
    for (guint i = 0; i < count; i++) {
        rows[i].slowdown_pct = 100 * (study->reference->work_per_s / rows[i].work_per_s - 1);
        rows[i].cost[scope] = (StudyCost){rows[i].cost[scope].power_w, costs[i].energy_j,
                                          100 * (1 - costs[i].energy_j / reference_j), on_front[i]};
    }

    double extra_pct = study->request->max_slowdown_pct, last_pct = -1;
    for (size_t i = 0; count > 1 && i < G_N_ELEMENTS(USUAL_LIMITS_PCT); i++) {
        if (extra_pct > last_pct && extra_pct < USUAL_LIMITS_PCT[i])
            choose(study, scope, costs, extra_pct);
        choose(study, scope, costs, last_pct = USUAL_LIMITS_PCT[i]);
    }
}

/* From each row's clock, power and work, fills in the rest of its costs and its slowdown, and the
 * study's reference and choices. */
static void compare_limits(Study *study)
{
    if (study->rows->len == 0)
        return;
    study->reference = &g_array_index(study->rows, StudyRow, study->rows->len - 1);
    for (StudyScope scope = 0; scope < STUDY_SCOPE_COUNT; scope++)
        compare_in_scope(study, scope);
}

static void failure_clear(void *failure)
{
    g_free(((StudyFailure *)failure)->message);
}

Study *study_read(const StudyRequest *request, GError **error)
{
    g_autoptr(JobList) list = job_list_read(request, error);
    g_autoptr(MeterLog) meter =
        list ? meter_log_open(request->meter_path, &request->meter, list->whole, error) : NULL;
    if (!meter)
        return NULL;
    g_autoptr(Study) study = g_new(Study, 1);
    *study = (Study){.request = request,
                     .rows = g_array_new(FALSE, FALSE, sizeof(StudyRow)),
                     .failures = g_array_new(FALSE, FALSE, sizeof(StudyFailure)),
                     .choices = g_array_new(FALSE, FALSE, sizeof(StudyChoice)),
                     .notes = study_notes_new()};
    g_array_set_clear_func(study->failures, failure_clear);
    g_autoptr(GpuLogs) gpu_logs = gpu_logs_new(request, study->notes);
    g_autofree char *usual_shape = find_usual_shape(list);
    Pass pass = {study, list, meter, gpu_logs, usual_shape, {NULL, NULL}};
    for (guint i = 0; i < list->groups->len && (request->keep_going || !study->failures->len); i++)
        add_group(&pass, &g_array_index(list->groups, JobGroup, i));
    if (request->keep_going || study->failures->len == 0)
        drop_odd_gpu_counts(study);
    if (!request->keep_going && study->failures->len > 0) {
        const StudyFailure *first = &g_array_index(study->failures, StudyFailure, 0);
        error_set(error, ERROR_FAILED, "clock limit %.0f MHz: %s", first->clock_mhz,
                  first->message);
        return NULL;
    }
    if (study->rows->len > 0)
        note_inputs(&pass);
    compare_limits(study);
    return g_steal_pointer(&study);
}

void study_free(Study *study)
{
    g_array_unref(study->rows);
    g_array_unref(study->failures);
    g_array_unref(study->choices);
    g_array_unref(study->notes);
    g_free(study);
}

const StudyChoice *study_headline(const Study *study, StudyScope scope)
{
    double asked_pct = study->request->max_slowdown_pct;
    double limit_pct = known(asked_pct) ? asked_pct : HEADLINE_LIMIT_PCT;
    for (guint i = 0; i < study->choices->len; i++) {
        const StudyChoice *choice = &g_array_index(study->choices, StudyChoice, i);
        if (choice->scope == scope && choice->max_slowdown_pct == limit_pct)
            return choice;
    }
    return NULL;
}

char *study_conclusion(const Study *study)
{
    const StudyChoice *choice = study_headline(study, STUDY_RACKS);
    if (!choice)
        return NULL;
    if (choice->row == study->reference)
        return g_strdup_printf("Within %g%% slowdown, no limit takes less rack energy for the same "
                               "work than %.0f MHz.",
                               choice->max_slowdown_pct, study->reference->clock_mhz);
    return g_strdup_printf("Within %g%% slowdown, %.0f MHz is best: the same work takes %.1f%% "
                           "less rack energy than at %.0f MHz, and %.1f%% %s time.",
                           choice->max_slowdown_pct, choice->row->clock_mhz,
                           choice->row->cost[STUDY_RACKS].saved_pct, study->reference->clock_mhz,
                           fabs(choice->row->slowdown_pct),
                           choice->row->slowdown_pct < 0 ? "less" : "more");
}

char *study_left_out(const Study *study)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < study->failures->len; i++)
        g_string_append_printf(text, "%s%.0f MHz", i ? ", " : "Left out for an error: ",
                               g_array_index(study->failures, StudyFailure, i).clock_mhz);
    return g_string_free(text, text->len == 0);
}
