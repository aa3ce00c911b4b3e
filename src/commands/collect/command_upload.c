#include "base/signals.h"
#include "commands/collect/commands.h"
#include "commands/collect/upload.h"

static const GOptionEntry OPTIONS[] = {OPTIONS_PLACES, OPTION_END};

static int run_upload(const Invocation *call, GError **error)
{
    g_autoptr(Campaign) campaign = commands_campaign(call, error);
    if (!campaign)
        return ERROR_USAGE;
    if (!g_file_test(campaign_store_path(campaign), G_FILE_TEST_EXISTS))
        return error_fail(error, "there is no store at %s; name one with --store",
                          campaign_store_path(campaign));
    if (!g_file_test(campaign_secrets_path(campaign), G_FILE_TEST_EXISTS))
        return error_fail(error, "there is no secrets file %s; name one with --secret",
                          campaign_secrets_path(campaign));
    signals_capture();
    return (campaign->shared = shared_open(campaign_secrets_path(campaign), false, error)) &&
                   (campaign->place.store =
                        store_open(campaign_store_path(campaign), true, error)) &&
                   upload_tell_others(campaign->shared, &campaign->place, error) &&
                   upload_owed(campaign->shared, &campaign->place, error)
               ? 0
               : ERROR_FAILED;
}

const Command UPLOAD_COMMAND = {
    .name = "upload",
    .summary = "Send the results that a failed upload left behind",
    .examples = "  gpugauge collect upload --secret etc/secrets.yaml",
    .options = OPTIONS,
    .run = run_upload,
};
