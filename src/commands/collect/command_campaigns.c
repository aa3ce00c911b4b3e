/* The commands that run something. */
#include "commands/collect/commands.h"
#include "commands/collect/results.h"
#include "commands/collect/results_view.h"
#include "commands/collect/schedule.h"
#include "commands/collect/simulations.h"
#include "commands/collect/stage.h"

static const GOptionEntry PROFILES_OPTIONS[] = {OPTIONS_CAMPAIGN, OPTIONS_GPU, OPTIONS_PROFILES,
                                                OPTION_END};
static const GOptionEntry TRACES_OPTIONS[] = {OPTIONS_CAMPAIGN, OPTIONS_GPU, OPTIONS_TRACES,
                                              OPTION_END};
static const GOptionEntry SIMULATIONS_OPTIONS[] = {OPTIONS_CAMPAIGN, OPTION_JOBS, OPTION_END};

static const GOptionEntry SCHEDULE_OPTIONS[] = {
    OPTION_FLAG("no-profile", 0, &request.no_profile, "Leave out the profiles"),
    OPTION_FLAG("no-trace", 0, &request.no_trace, "Leave out the traces"),
    OPTION_FLAG("no-simulation", 0, &request.no_simulation, "Leave out the simulations"),
    OPTION_SLURM("Submit a job array, one task for each case"),
    OPTIONS_CAMPAIGN,
    OPTIONS_GPU,
    OPTIONS_PROFILES,
    OPTIONS_TRACES,
    OPTION_JOBS,
    {"task", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &request.task, "A task's one case",
     "N"},
    {"token", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &request.token, "Its campaign", "ID"},
    OPTION_END,
};

/* What was done is shown even if the rest could not be. */
static int conclude(Campaign *campaign, bool went_on, bool only_cycles, GError **error)
{
    if (!campaign->name)
        return 0;
    went_on = went_on && campaign_end(campaign, error);
    if (!results_complete(campaign->results, campaign->place.store, went_on ? error : NULL))
        return ERROR_FAILED;
    if (request.json)
        json_print(json_incref(campaign->results), stdout);
    else if (only_cycles)
        results_view_print_cycles(campaign->results, stdout);
    else
        results_view_print(campaign->results, NULL, TABLE_TEXT, stdout);
    return 0;
}

static Campaign *open_campaign(const Invocation *call, GError **error)
{
    g_autoptr(Campaign) campaign = commands_campaign(call, error);
    if (campaign && !request.file && !g_file_test(REQUEST_DEFAULT_FILE, G_FILE_TEST_EXISTS)) {
        error_set(error, ERROR_FAILED,
                  "there is no " REQUEST_DEFAULT_FILE "; name the YAML file with --collect");
        return NULL;
    }
    return g_steal_pointer(&campaign);
}

static int run_stage(const Stage *stage, const Invocation *call, GError **error)
{
    const char *path = request.file ?: REQUEST_DEFAULT_FILE;
    g_autoptr(Campaign) campaign = open_campaign(call, error);
    g_autoptr(Cases) cases = campaign ? cases_load(path, &request, error) : NULL;
    if (!cases ||
        (cases->uploads && !campaign_need_uploads(campaign, path, stage == &TRACES_STAGE, error)) ||
        !stage->check(&request, cases, !request.dry_run, error))
        return ERROR_FAILED;
    if (request.dry_run)
        stage_print(stage, campaign, cases);
    bool went_on = !request.dry_run && campaign_begin(campaign, stage->name, path, error) &&
                   stage_run(stage, campaign, cases, error);
    return conclude(campaign, went_on, false, error);
}

static int run_profiles(const Invocation *call, GError **error)
{
    return run_stage(&PROFILES_STAGE, call, error);
}

static int run_traces(const Invocation *call, GError **error)
{
    return run_stage(&TRACES_STAGE, call, error);
}

static int run_simulations(const Invocation *call, GError **error)
{
    const char *path = request.file ?: REQUEST_DEFAULT_FILE;
    g_autoptr(Campaign) campaign = open_campaign(call, error);
    g_autoptr(Model) model = campaign ? model_load(path, &request, error) : NULL;
    if (!model || (model->uploads && !campaign_need_uploads(campaign, path, false, error)))
        return ERROR_FAILED;
    if (model->trace_ids->len == 0)
        return yaml_fail(model->root, error, "there is no id under 'trace-id:'");
    for (guint i = 0; request.dry_run && i < model->trace_ids->len; i++)
        simulations_print(model, model->trace_ids->pdata[i]);
    bool went_on = !request.dry_run && simulations_check(model, error) &&
                   campaign_begin(campaign, "simulations", path, error) &&
                   simulations_run(campaign, model, model->trace_ids, error);
    return conclude(campaign, went_on, true, error);
}

static int run_schedule(const Invocation *call, GError **error)
{
    static const char *const OURS[] = {"collect", "secret", "store", "fresh", "dry-run", NULL};
    g_auto(GStrv) task_flags = request.task_flags = command_respell(call, SCHEDULE_OPTIONS, OURS);
    g_autoptr(Campaign) campaign = open_campaign(call, error);
    if (!campaign)
        return ERROR_USAGE;
    return conclude(campaign, schedule_run(campaign, request.file ?: REQUEST_DEFAULT_FILE, error),
                    false, error);
}

/* Under sudo the guardian starts before the YAML file can be read. */
static bool may_change_gpus(void)
{
    return !request.dry_run && !slurm_flag;
}

const Command PROFILES_COMMAND = {
    .name = "profiles",
    .summary = "Measure each case's kernel time, clock and energy",
    .examples = "  gpugauge collect profiles --collect etc/polybench/atax.yaml\n"
                "  gpugauge collect profiles --collect bench.yaml --local --clock 1410",
    .traits = USES_GPUS | USES_METERS,
    .options = PROFILES_OPTIONS,
    .changes_gpus = may_change_gpus,
    .run = run_profiles,
};

const Command TRACES_COMMAND = {
    .name = "traces",
    .summary = "Record each case's instructions with the NVBit tracer",
    .examples = "  gpugauge collect traces --collect etc/polybench/atax.yaml\n"
                "  gpugauge collect traces --collect bench.yaml --max-trace-size 20G --timeout 1h",
    .traits = USES_GPUS | USES_METERS,
    .options = TRACES_OPTIONS,
    .changes_gpus = may_change_gpus,
    .run = run_traces,
};

const Command SIMULATIONS_COMMAND = {
    .name = "simulations",
    .summary = "Run a simulator on traces, and print its cycles for each",
    .examples = "  gpugauge collect simulations --collect etc/simulations.yaml -j 8",
    .options = SIMULATIONS_OPTIONS,
    .run = run_simulations,
};

const Command SCHEDULE_COMMAND = {
    .name = "schedule",
    .summary = "Do all three in turn, for a file or a folder of them",
    .examples = "  gpugauge collect schedule --collect etc/polybench/atax.yaml\n"
                "  gpugauge collect schedule --collect etc/polybench --no-simulation\n"
                "  gpugauge collect schedule --collect etc/polybench --slurm='-p gpu -t 60'",
    .traits = USES_GPUS | USES_METERS,
    .options = SCHEDULE_OPTIONS,
    .changes_gpus = may_change_gpus,
    .run = run_schedule,
};
