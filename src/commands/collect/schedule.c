#include "commands/collect/schedule.h"

#include "base/clock.h"
#include "base/folder.h"
#include "base/replace.h"
#include "base/signals.h"
#include "base/sysfile.h"
#include "base/text.h"
#include "commands/collect/row.h"
#include "commands/collect/schedule_file.h"
#include "commands/collect/simulations.h"
#include "render/progress.h"
#include "render/style.h"
#include "slurm/batch.h"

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

static const double FIRST_POLL_S = 0.5, LONGEST_POLL_S = 30;
enum { FAILED_POLLS_LIMIT = 10 };

typedef struct {
    const Agenda *agenda;
    Campaign *campaign;
    char *folder;           /* of its script, and its tasks' stores and logs */
    bool *active, *awaited; /* per case */
} Array;

static void array_free(Array *array)
{
    g_free(array->folder);
    g_free(array->active);
    g_free(array->awaited);
    g_free(array);
}

static char *campaign_folder(const Campaign *campaign)
{
    return g_build_filename(campaign->work, "mnt-collector", "slurm", campaign->token ?: "ID",
                            NULL);
}

static Array *array_new(const Agenda *agenda, Campaign *campaign)
{
    g_autofree char *parent = campaign_folder(campaign), *name = g_path_get_basename(agenda->stem);
    g_autofree char *whole = realpath(agenda->path, NULL),
                    *hash =
                        g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole ?: agenda->path, -1);
    guint count = agenda->cases->all->len;
    Array *array = g_new(Array, 1);
    *array = (Array){agenda, campaign, g_strdup_printf("%s/%s-%.8s", parent, name, hash),
                     g_new0(bool, count), g_new0(bool, count)};
    return array;
}

static bool tasks_simulate(const Agenda *agenda, const Request *request)
{
    return agenda->model && !request->no_trace;
}

static char *script_text(const Agenda *agenda, const Campaign *campaign, char **line)
{
    const Request *request = campaign->request;
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL),
                    *sbatch = text_shell_words(line);
    g_autofree char *comment = text_printable(sbatch, NULL),
                    *flags = text_shell_words(request->task_flags);
    g_autofree char *here = g_get_current_dir(), *folder = g_shell_quote(here);
    g_autofree char *command = text_shell_words((char *[]){
        self ?: "gpugauge-collect", "schedule", "--collect", agenda->path, "--token",
        campaign->token ?: "ID", tasks_simulate(agenda, request) ? NULL : "--no-simulation", NULL});
    return g_strdup_printf("#!/bin/sh\n# %s\ncd %s || exit\nexec %s %s \\\n  --task "
                           "\"$SLURM_ARRAY_TASK_ID\" --store \"$1/case-$SLURM_ARRAY_TASK_ID.db\"\n",
                           comment, folder, command, flags ?: "");
}

static char **sbatch_line(const Request *request, const bool *wanted, unsigned count,
                          const char *folder, GError **error)
{
    g_autofree char *script = g_build_filename(folder, "task.sh", NULL);
    BatchSpec spec = {
        "gpugauge-collect", "case", request->sbatch_options, wanted, count, script, folder};
    return batch_sbatch_line(&spec, error);
}

/* Shows the script. */
static bool schedule_array_print(const Agenda *agenda, const Campaign *campaign, GError **error)
{
    g_autofree char *folder = campaign_folder(campaign);
    g_auto(GStrv) line =
        sbatch_line(campaign->request, NULL, agenda->cases->all->len, folder, error);
    g_autofree char *script = line ? script_text(agenda, campaign, line) : NULL;
    fputs(script ?: "", stdout);
    return script != NULL;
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
    g_autofree char *path = g_strdup_printf("%s/case-%u.db", array->folder, index);
    task_results_take(path, array->agenda, array->campaign);
}

static json_t *jobs_of(const Array *array)
{
    g_autofree char *key = g_utf8_make_valid(strrchr(array->folder, '/') + 1, -1);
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
    return !*ids || batch_find_active(ids, array->active, array->agenda->cases->all->len, error);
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
    guint cases = array->agenda->cases->all->len;
    g_autofree char *path = g_build_filename(array->folder, "task.sh", NULL);
    g_auto(GStrv) line =
        sbatch_line(array->campaign->request, missing, cases, array->folder, error);
    g_autofree char *script = line ? script_text(array->agenda, array->campaign, line) : NULL;
    g_autofree char *job = script && folder_make(array->folder, error) &&
                                   replace_file(path, script, strlen(script), error)
                               ? batch_submit(line, error)
                               : NULL;
    if (!job)
        return false;
    style_message("submitted job %s for %u of the %u cases of %s", job, count, cases,
                  array->agenda->path);
    json_array_append_new(jobs_of(array), json_string(job));
    return campaign_save_jobs(array->campaign, error);
}

/* Adds the number of tasks to wait for. */
static bool begin(const Array *array, unsigned *awaited, GError **error)
{
    guint cases = array->agenda->cases->all->len;
    g_autofree bool *missing = g_new0(bool, cases);
    unsigned count = 0;
    if (!log_all(array, "start", error) || !find_active(array, error))
        return false;
    for (guint i = 0; i < cases; i++) {
        const char *lacking = NULL;
        if (!array->active[i])
            take_in(array, i);
        if (!array->active[i] && !find_lacking(array, i, &lacking, error))
            return false;
        count += missing[i] = lacking != NULL;
        *awaited += array->awaited[i] = missing[i] || array->active[i];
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
    g_autofree char *why =
        lacking ? g_strdup_printf("its task left no result of the %s; see %s/case-%u.log", lacking,
                                  array->folder, index)
                : NULL;
    if (why)
        campaign_list_failure(array->campaign, lacking, label, why);
    progress_step(progress, why != NULL, "%s: %s", label, why ?: "done");
    return true;
}

static bool follow(const GPtrArray *arrays, Campaign *campaign, Progress *progress, GError **error)
{
    unsigned failed_polls = 0;
    for (double poll_s = FIRST_POLL_S; progress->done < progress->total;
         poll_s = fmin(poll_s * 1.15, LONGEST_POLL_S)) {
        for (double until_s = clock_now_s() + poll_s; signals_wait(until_s).number;)
            if (!signals_check(error))
                return false;
        for (guint a = 0; a < arrays->len; a++) {
            const Array *array = arrays->pdata[a];
            guint cases = array->agenda->cases->all->len;
            if (!memchr(array->awaited, true, cases))
                continue;
            if (!find_active(array, ++failed_polls >= FAILED_POLLS_LIMIT ? error : NULL)) {
                if (*error)
                    return false;
                break;
            }
            failed_polls = 0;
            for (guint i = 0; i < cases; i++)
                if (array->awaited[i] && !array->active[i] && !end_task(array, i, progress, error))
                    return false;
        }
        campaign_upload(campaign);
    }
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
    if (!follow(arrays, campaign, &progress, error))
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
        guint cases = array->agenda->cases->all->len;
        if (!find_active(array, error))
            return false;
        if (memchr(array->active, true, cases))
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
    if (campaign->request->sbatch_options && !schedule_array_print(agenda, campaign, error))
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
