#include "commands/collect/commands.h"
#include "commands/collect/purge.h"
#include "commands/collect/yaml_settings.h"

static char *machine, *gpu, *suite, *benchmark;
static gboolean yes;

static const GOptionEntry OPTIONS[] = {
    OPTION_VALUE("machine", 0, &machine, "NAME", "The machine whose results are to go"),
    OPTION_CUDA,
    OPTION_VALUE("gpu", 0, &gpu, "NAME", "The GPU's model, if the machine has had several"),
    OPTION_VALUE("suite", 0, &suite, "NAME", "Only this suite (all)"),
    OPTION_VALUE("benchmark", 0, &benchmark, "TITLE", "Only this benchmark (all)"),
    OPTION_FLAG("yes", 'y', &yes, "Do not ask"),
    OPTION_FLAG("dry-run", 0, &request.dry_run, "Only show what would go"),
    OPTION_FLAG("local", 0, &request.local, "Delete nothing from the shared services"),
    OPTION_VALUE("collect", 0, &request.file, "FILE",
                 "As --local, if this YAML file has uploads off"),
    OPTIONS_PLACES,
    OPTION_END,
};

static const char *unless_all(const char *filter)
{
    return g_strcmp0(filter, "all") ? filter : NULL;
}

static bool open_shared(Campaign *campaign, GError **error)
{
    const char *secrets = campaign_secrets_path(campaign);
    bool uploads = !request.file;
    g_autoptr(YamlNode) file = request.file ? yaml_load(request.file, error) : NULL;
    if (request.file && (!file || !yaml_get_flag(file, "upload-to-server", &uploads, error)))
        return false;
    if (request.local || !uploads ||
        (!request.secrets && !request.file && !g_file_test(secrets, G_FILE_TEST_EXISTS)))
        return true;
    if (request.file)
        return campaign_need_uploads(campaign, request.file, false, error);
    return (campaign->shared = shared_open(secrets, false, error)) != NULL;
}

static int run_delete(const Invocation *call, GError **error)
{
    if (!machine || !request.cuda_version)
        return error_usage(error, "delete needs --machine and --cuda-version; 'gpugauge collect "
                                  "report --json' shows them");
    PurgeRequest purge = {
        machine, request.cuda_version, gpu,       unless_all(suite), unless_all(benchmark),
        yes,     request.dry_run,      call->json};
    request.dry_run = false;
    g_autoptr(Campaign) campaign = commands_campaign(call, error);
    if (!campaign || !open_shared(campaign, error))
        return ERROR_FAILED;
    const char *store = campaign_store_path(campaign);
    if ((request.store || g_file_test(store, G_FILE_TEST_EXISTS)) &&
        !(campaign->place.store =
              store_open(store, !purge.dry_run && g_file_test(store, G_FILE_TEST_EXISTS), error)))
        return ERROR_FAILED;
    return purge_run(&purge, campaign->shared, &campaign->place, error) ? 0 : ERROR_FAILED;
}

const Command DELETE_COMMAND = {
    .name = "delete",
    .summary = "Remove results and traces, after showing what will go",
    .examples =
        "  gpugauge collect delete --machine gpu01 --cuda-version 'release 12.5' --dry-run\n"
        "  gpugauge collect delete --machine gpu01 --cuda-version 'release 12.5' --suite polybench",
    .options = OPTIONS,
    .run = run_delete,
};
