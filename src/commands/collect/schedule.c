#include "commands/collect/schedule.h"

#include "base/sysfile.h"
#include "commands/collect/schedule_array.h"
#include "commands/collect/simulations.h"

#include <errno.h>
#include <sys/file.h>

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
