#include "commands/collect/schedule.h"

#include "base/folder.h"
#include "base/sysfile.h"
#include "commands/collect/row.h"
#include "commands/collect/schedule_file.h"
#include "commands/collect/simulations.h"
#include "render/progress.h"
#include "render/style.h"
#include "slurm/job_array.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* Takes what a Slurm task found into the campaign's store. Each result is taken once, however often
 * this is repeated, so it never comes back over one that has replaced it. */

/* In a task's store, which owes nothing to any service, "owed_to" marks what has been taken. Times
 * cannot tell that, since the clocks of nodes differ and may be stepped. */
#define TAKEN "taken by its campaign"

static bool is_in_campaign(Campaign *campaign, CampaignTable table, const json_t *row, bool *is_in,
                           GError **error)
{
    g_autoptr(json_t) rows =
        campaign_store_find(campaign->place.store, table, row_pick(row, ROW_SEAL_KEYS), error);
    *is_in = json_array_size(rows) > 0;
    return rows != NULL;
}

/* A simulation follows its trace, whose id in this store may be another. */
static bool keep_simulation(Campaign *campaign, json_t *row, GError **error)
{
    g_autoptr(json_t) traces =
        campaign_store_find(campaign->place.store, TABLE_TRACES,
                            json_pack("{ss}", "s3_path", row_text(row, "s3_path") ?: ""), error);
    const json_t *trace = json_array_get(traces, 0);
    if (!trace)
        return traces != NULL;
    row_set_text(row, "trace_id", row_text(trace, "id"));
    if (!row_text(trace, "owed_to") && !row_text(trace, "shared_id"))
        row_set_text(row, "owed_to", NULL);
    return campaign_store_put(campaign->place.store, TABLE_SIMULATIONS, row, error);
}

static bool take_table(Store *theirs, CampaignTable table,
                       bool (*keep)(Campaign *, json_t *, GError **), bool owed, Campaign *campaign,
                       GError **error)
{
    g_autoptr(json_t) rows =
        campaign_store_find(theirs, table, json_pack("{sn}", "owed_to"), error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        bool is_in; /* if a crash came before its mark */
        row_set_text(row, "owed_to", owed ? shared_name(campaign->shared) : NULL);
        if (!is_in_campaign(campaign, table, row, &is_in, error) ||
            (!is_in && !row_has_lost_folder(row) && !keep(campaign, row, error)))
            return false;
    }
    return rows != NULL;
}

static bool take_all(const char *task_store, const Agenda *agenda, Campaign *campaign,
                     GError **error)
{
    g_autoptr(Store) theirs = store_open(task_store, false, error);
    bool owed = agenda->cases->uploads;
    return theirs &&
           take_table(theirs, TABLE_PROFILES, PROFILES_STAGE.keep, owed, campaign, error) &&
           take_table(theirs, TABLE_TRACES, TRACES_STAGE.keep, owed, campaign, error) &&
           take_table(theirs, TABLE_SIMULATIONS, keep_simulation,
                      agenda->model && agenda->model->uploads, campaign, error);
}

/* What the campaign no longer has must go, or the next task would not make it again. */
static bool mark_table(Store *theirs, CampaignTable table, Campaign *campaign, GError **error)
{
    g_autoptr(json_t) rows = campaign_store_find(theirs, table, json_object(), error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        bool is_in;
        if (!is_in_campaign(campaign, table, row, &is_in, error))
            return false;
        if (!is_in && !campaign_store_remove(theirs, table, row_pick(row, ROW_SEAL_KEYS), error))
            return false;
        if (is_in && !row_text(row, "owed_to") &&
            !campaign_store_update(theirs, table, row_pick(row, ROW_SEAL_KEYS),
                                   json_pack("{ss}", "owed_to", TAKEN), error))
            return false;
    }
    return rows != NULL;
}

static bool mark_all(const char *task_store, Campaign *campaign, GError **error)
{
    g_autoptr(Store) theirs = store_open(task_store, true, error);
    return theirs && mark_table(theirs, TABLE_PROFILES, campaign, error) &&
           mark_table(theirs, TABLE_TRACES, campaign, error) &&
           mark_table(theirs, TABLE_SIMULATIONS, campaign, error);
}

/* The task must have ended, and may have written nothing. A failure is told, and ends nothing. */
static void task_results_take(const char *task_store, const Agenda *agenda, Campaign *campaign)
{
    if (!g_file_test(task_store, G_FILE_TEST_EXISTS))
        return;
    g_autoptr(GError) error = NULL;
    if (take_all(task_store, agenda, campaign, &error))
        mark_all(task_store, campaign, &error);
    else if (g_str_has_prefix(error->message, task_store))
        unlink(task_store); /* it is damaged, and holds nothing that cannot be made again */
    if (error)
        campaign->place.notify("%s", error->message);
}

/* A schedule as Slurm job arrays: one for each file, with a task for each case. A task writes a
 * store of its own, and needs neither the secrets nor the network. */

typedef struct {
    const Agenda *agenda;
    Campaign *campaign;
    JobArray *tasks;
    bool *awaited; /* per case */
} Array;

static void array_free(Array *array)
{
    job_array_free(array->tasks);
    g_free(array->awaited);
    g_free(array);
}

static char *campaign_folder(const Campaign *campaign)
{
    return g_build_filename(campaign->work, "mnt-collector", "slurm", campaign->token ?: "ID",
                            NULL);
}

static bool tasks_simulate(const Agenda *agenda, const Request *request)
{
    return agenda->model && !request->no_trace;
}

static JobArray *tasks_new(const Agenda *agenda, const Campaign *campaign, const char *folder)
{
    const Request *request = campaign->request;
    g_autofree char *here = g_get_current_dir();
    char *subcommand[] = {"schedule",
                          "--collect",
                          agenda->path,
                          "--token",
                          campaign->token ?: "ID",
                          tasks_simulate(agenda, request) ? NULL : "--no-simulation",
                          NULL};
    return job_array_new(&(JobArraySpec){.job_name = "gpugauge-collect",
                                         .task_name = "case",
                                         .sbatch_options = request->sbatch_options,
                                         .folder = folder,
                                         .working_folder = here,
                                         .subcommand = subcommand,
                                         .flags = request->task_flags,
                                         .index_flag = "--task",
                                         .count = agenda->cases->all->len});
}

static Array *array_new(const Agenda *agenda, Campaign *campaign)
{
    g_autofree char *parent = campaign_folder(campaign), *name = g_path_get_basename(agenda->stem);
    g_autofree char *whole = realpath(agenda->path, NULL);
    g_autofree char *hash =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole ?: agenda->path, -1);
    g_autofree char *folder = g_strdup_printf("%s/%s-%.8s", parent, name, hash);
    Array *array = g_new(Array, 1);
    *array = (Array){agenda, campaign, tasks_new(agenda, campaign, folder),
                     g_new0(bool, agenda->cases->all->len)};
    return array;
}

static bool print_script(const Agenda *agenda, const Campaign *campaign, GError **error)
{
    g_autofree char *folder = campaign_folder(campaign);
    g_autoptr(JobArray) tasks = tasks_new(agenda, campaign, folder);
    return job_array_print(tasks, error);
}

/* Gives the name of the first stage that the case lacks in *lacking, or NULL. */
static bool find_lacking(const Array *array, guint index, const char **lacking, GError **error)
{
    const Agenda *agenda = array->agenda;
    g_autoptr(json_t) row = NULL;
    *lacking = NULL;
    for (const Stage *const *stage = agenda->stages; *stage; stage++) {
        g_clear_pointer(&row, json_decref);
        if (!stage_recall(*stage, array->campaign, agenda->cases, agenda->cases->all->pdata[index],
                          &row, error))
            return false;
        *lacking = *lacking ?: row ? NULL : (*stage)->name;
    }
    if (*lacking || !tasks_simulate(agenda, array->campaign->request))
        return true;
    g_autoptr(json_t) simulation = NULL;
    bool asked = simulations_recall(array->campaign, agenda->model, row, &simulation, error);
    *lacking = simulation ? NULL : "simulations";
    return asked;
}

static void take_in(const Array *array, guint index)
{
    g_autofree char *path = job_array_task_file(array->tasks, index, "db");
    task_results_take(path, array->agenda, array->campaign);
}

static json_t *jobs_of(const Array *array)
{
    g_autofree char *key = g_utf8_make_valid(strrchr(array->tasks->folder, '/') + 1, -1);
    if (!json_object_get(array->campaign->jobs, key))
        json_object_set_new(array->campaign->jobs, key, json_array());
    return json_object_get(array->campaign->jobs, key);
}

static bool find_active(const Array *array, GError **error)
{
    const json_t *jobs = jobs_of(array);
    g_autofree char **ids = g_new0(char *, json_array_size(jobs) + 1);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        ids[i] = (char *)(json_string_value(json_array_get(jobs, i)) ?: "");
    return job_array_refresh(array->tasks, ids, error);
}

static bool log_all(const Array *array, const char *status, GError **error)
{
    const Agenda *agenda = array->agenda;
    const Request *request = array->campaign->request;
    for (const Stage *const *stage = agenda->stages; *stage; stage++)
        if (!agenda_log(agenda, request, (*stage)->name, status, error))
            return false;
    return !tasks_simulate(agenda, request) ||
           agenda_log(agenda, request, "simulations", status, error);
}

static bool submit(const Array *array, const bool *missing, unsigned count, GError **error)
{
    g_autofree char *job = job_array_submit(array->tasks, missing, error);
    if (!job)
        return false;
    style_message("submitted job %s for %u of the %u cases of %s", job, count, array->tasks->count,
                  array->agenda->path);
    json_array_append_new(jobs_of(array), json_string(job));
    return campaign_save_jobs(array->campaign, error);
}

/* Adds the number of tasks to wait for. */
static bool begin(const Array *array, unsigned *awaited, GError **error)
{
    guint cases = array->tasks->count;
    g_autofree bool *missing = g_new0(bool, cases);
    unsigned count = 0;
    if (!log_all(array, "start", error) || !find_active(array, error))
        return false;
    for (guint i = 0; i < cases; i++) {
        const char *lacking = NULL;
        if (!array->tasks->active[i])
            take_in(array, i);
        if (!array->tasks->active[i] && !find_lacking(array, i, &lacking, error))
            return false;
        count += missing[i] = lacking != NULL;
        *awaited += array->awaited[i] = missing[i] || array->tasks->active[i];
    }
    return count == 0 || submit(array, missing, count, error);
}

static bool end_task(const Array *array, guint index, Progress *progress, GError **error)
{
    const char *lacking;
    array->awaited[index] = false;
    take_in(array, index);
    if (!find_lacking(array, index, &lacking, error))
        return false;
    g_autofree char *label =
        row_label(((const Case *)array->agenda->cases->all->pdata[index])->names);
    g_autofree char *log = job_array_task_file(array->tasks, index, "log");
    g_autofree char *why =
        lacking ? g_strdup_printf("its task left no result of the %s; see %s", lacking, log) : NULL;
    if (why)
        campaign_list_failure(array->campaign, lacking, label, why);
    progress_step(progress, why != NULL, "%s: %s", label, why ?: "done");
    return true;
}

typedef struct {
    const GPtrArray *arrays;
    Campaign *campaign;
    Progress *progress;
} Waiting;

static bool refresh_awaited(void *data, GError **error)
{
    const Waiting *waiting = data;
    for (guint a = 0; a < waiting->arrays->len; a++) {
        const Array *array = waiting->arrays->pdata[a];
        if (memchr(array->awaited, true, array->tasks->count) && !find_active(array, error))
            return false;
    }
    return true;
}

static bool import_ended(void *data, bool *is_done, GError **error)
{
    const Waiting *waiting = data;
    for (guint a = 0; a < waiting->arrays->len; a++) {
        const Array *array = waiting->arrays->pdata[a];
        for (guint i = 0; i < array->tasks->count; i++)
            if (array->awaited[i] && !array->tasks->active[i] &&
                !end_task(array, i, waiting->progress, error))
                return false;
    }
    campaign_upload(waiting->campaign);
    *is_done = waiting->progress->done >= waiting->progress->total;
    return true;
}

static bool conclude(const Array *array, GError **error)
{
    const Agenda *agenda = array->agenda;
    Campaign *campaign = array->campaign;
    bool simulates = tasks_simulate(agenda, campaign->request), is_whole = true;
    for (const Stage *const *stage = agenda->stages; *stage; stage++)
        if (!stage_list(*stage, campaign, agenda->cases, error))
            return false;
    for (guint i = 0; i < agenda->cases->all->len; i++) {
        const char *lacking;
        g_autoptr(json_t) trace = NULL;
        g_autoptr(json_t) simulation = NULL;
        if (!find_lacking(array, i, &lacking, error) ||
            (simulates && !stage_recall(&TRACES_STAGE, campaign, agenda->cases,
                                        agenda->cases->all->pdata[i], &trace, error)) ||
            (trace && !simulations_recall(campaign, agenda->model, trace, &simulation, error)))
            return false;
        if (simulation)
            campaign_list(campaign, "simulations", simulation);
        is_whole &= !lacking;
    }
    g_autoptr(GPtrArray) ids = simulates ? agenda_trace_ids(agenda, campaign, error) : NULL;
    return (ids || !simulates) && log_all(array, is_whole ? "end" : "error", error);
}

static bool work_through(const GPtrArray *arrays, Campaign *campaign, GError **error)
{
    unsigned awaited = 0;
    for (guint i = 0; i < arrays->len; i++)
        if (!begin(arrays->pdata[i], &awaited, error))
            return false;
    if (awaited > 0)
        style_message(
            "waiting; after Ctrl-C the tasks go on, and the same command takes in their results");
    campaign_upload(campaign);
    g_auto(Progress) progress = progress_start(awaited, NAN, true, false);
    Waiting waiting = {arrays, campaign, &progress};
    if (awaited > 0 && !job_array_wait(refresh_awaited, import_ended, &waiting, error))
        return false;
    for (guint i = 0; i < arrays->len; i++)
        if (!conclude(arrays->pdata[i], error))
            return false;
    return true;
}

static GPtrArray *arrays_new(const GPtrArray *agendas, Campaign *campaign)
{
    GPtrArray *arrays = g_ptr_array_new_with_free_func((GDestroyNotify)array_free);
    for (guint i = 0; i < agendas->len; i++)
        g_ptr_array_add(arrays, array_new(agendas->pdata[i], campaign));
    return arrays;
}

/* A trace that only a task's store names would otherwise stay on the disk for good. */
static bool start_anew(const GPtrArray *agendas, Campaign *campaign, GError **error)
{
    g_autoptr(GPtrArray) arrays = arrays_new(agendas, campaign);
    for (guint a = 0; a < arrays->len; a++) {
        const Array *array = arrays->pdata[a];
        guint cases = array->tasks->count;
        if (!find_active(array, error))
            return false;
        if (memchr(array->tasks->active, true, cases))
            return error_fail(error,
                              "earlier tasks of %s have not ended; end them with scancel, or "
                              "leave out --fresh to wait for them",
                              array->agenda->path);
        for (guint i = 0; i < cases; i++)
            take_in(array, i);
    }
    g_autofree char *folder = campaign_folder(campaign);
    return folder_remove(folder, error) && campaign_renew(campaign, error);
}

/* Submits the cases that are neither done nor queued, waits, and takes in and uploads the results.
 */
static bool schedule_array_run(const GPtrArray *agendas, Campaign *campaign, GError **error)
{
    if (campaign->request->fresh && !start_anew(agendas, campaign, error))
        return false;
    g_autoptr(GPtrArray) arrays = arrays_new(agendas, campaign);
    g_autofree char *folder = campaign_folder(campaign);
    return work_through(arrays, campaign, error) &&
           (campaign_count_failures(campaign) > 0 || folder_remove(folder, error));
}

static bool log_end(const Agenda *agenda, Campaign *campaign, const char *stage,
                    size_t failures_before, bool went_on, GError **error)
{
    bool is_whole = went_on && campaign_count_failures(campaign) == failures_before;
    return agenda_log(agenda, campaign->request, stage, is_whole ? "end" : "error",
                      went_on ? error : NULL) &&
           went_on;
}

static bool run_stage(const Agenda *agenda, Campaign *campaign, const Stage *stage, GError **error)
{
    size_t failures = campaign_count_failures(campaign);
    return agenda_log(agenda, campaign->request, stage->name, "start", error) &&
           log_end(agenda, campaign, stage->name, failures,
                   stage_run(stage, campaign, agenda->cases, error), error);
}

static bool simulate(const Agenda *agenda, Campaign *campaign, GError **error)
{
    size_t failures = campaign_count_failures(campaign);
    if (!agenda_log(agenda, campaign->request, "simulations", "start", error))
        return false;
    g_autoptr(GPtrArray) ids = agenda_trace_ids(agenda, campaign, error);
    return log_end(agenda, campaign, "simulations", failures,
                   ids && simulations_run(campaign, agenda->model, ids, error), error);
}

static bool run_here(const Agenda *agenda, Campaign *campaign, GError **error)
{
    for (const Stage *const *stage = agenda->stages; *stage; stage++)
        if (!run_stage(agenda, campaign, *stage, error))
            return false;
    return !agenda->model || simulate(agenda, campaign, error);
}

static bool print(const Agenda *agenda, const Campaign *campaign, GError **error)
{
    if (campaign->request->sbatch_options && !print_script(agenda, campaign, error))
        return false;
    for (const Stage *const *stage = agenda->stages; *stage; stage++)
        stage_print(*stage, campaign, agenda->cases);
    for (guint i = 0; agenda->model && i < agenda->cases->all->len; i++)
        simulations_print(agenda->model, "TRACE");
    return true;
}

/* A task of a job array has one case. */
static bool narrow(const Agenda *agenda, const char *task, GError **error)
{
    GPtrArray *all = agenda->cases->all;
    unsigned index;
    if (!units_parse_count("--task", task, 0, &index, error))
        return false;
    if (index >= all->len)
        return error_fail(error, "%s has lost cases since the job was submitted", agenda->path);
    g_ptr_array_set_size(all, (int)index + 1);
    if (index > 0)
        g_ptr_array_remove_range(all, 0, index);
    return true;
}

/* Traces that were made earlier are in the store and the cache, which tasks do not touch. */
static bool run_on_cluster(const GPtrArray *agendas, Campaign *campaign, GError **error)
{
    if (!schedule_array_run(agendas, campaign, error))
        return false;
    for (guint i = 0; i < agendas->len && campaign->request->no_trace; i++)
        if (((const Agenda *)agendas->pdata[i])->model &&
            !simulate(agendas->pdata[i], campaign, error))
            return false;
    return true;
}

/* Two would submit every case twice. The lock lasts as long as the program. */
static bool claim(const char *path, GError **error)
{
    return flock(sysfile_open("%s", path), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           error_fail(error, "another schedule is already waiting for the Slurm jobs of %s", path);
}

bool schedule_run(Campaign *campaign, const char *path, GError **error)
{
    const Request *request = campaign->request;
    if (request->no_profile && request->no_trace &&
        (request->no_simulation || request->sbatch_options))
        return error_usage(error, "the flags leave nothing to run%s",
                           request->no_simulation ? "" : " on Slurm's GPUs");
    g_autoptr(GPtrArray) agendas = agenda_load_all(campaign, path, error);
    if (!agendas || (request->task && !narrow(agendas->pdata[0], request->task, error)) ||
        (request->sbatch_options && !request->dry_run && !claim(path, error)) ||
        (!request->dry_run && !campaign_begin(campaign, "schedule", path, error)))
        return false;
    if (request->sbatch_options && !request->dry_run)
        return run_on_cluster(agendas, campaign, error);
    for (guint i = 0; i < agendas->len; i++)
        if (request->dry_run ? !print(agendas->pdata[i], campaign, error)
                             : !run_here(agendas->pdata[i], campaign, error))
            return false;
    return true;
}
