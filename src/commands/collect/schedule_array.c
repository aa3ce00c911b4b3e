#include "commands/collect/schedule_array.h"

#include "base/clock.h"
#include "base/folder.h"
#include "base/replace.h"
#include "base/signals.h"
#include "base/text.h"
#include "commands/collect/row.h"
#include "commands/collect/simulations.h"
#include "commands/collect/task_results.h"
#include "render/progress.h"
#include "render/style.h"
#include "slurm/batch.h"

#include <string.h>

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

bool schedule_array_print(const Agenda *agenda, const Campaign *campaign, GError **error)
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

bool schedule_array_run(const GPtrArray *agendas, Campaign *campaign, GError **error)
{
    if (campaign->request->fresh && !start_anew(agendas, campaign, error))
        return false;
    g_autoptr(GPtrArray) arrays = arrays_new(agendas, campaign);
    g_autofree char *folder = campaign_folder(campaign);
    return work_through(arrays, campaign, error) &&
           (campaign_count_failures(campaign) > 0 || folder_remove(folder, error));
}
