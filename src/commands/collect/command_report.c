#include "commands/collect/commands.h"
#include "commands/collect/results.h"
#include "commands/collect/results_view.h"

static gboolean csv, markdown;

static const GOptionEntry OPTIONS[] = {
    OPTION_STORE(&request.store),
    OPTIONS_FORMAT(&csv, &markdown),
    OPTION_END,
};

static int run_report(const Invocation *call, GError **error)
{
    static const char *const TABLES[] = {"profiles", "kernels", "traces", "simulations", NULL};
    const char *name = call->args[0], *path = request.store ?: STORE_DEFAULT_PATH;
    TableFormat format;
    if (!table_choose_format(csv, markdown, call->json, &format, error))
        return ERROR_USAGE;
    if (name ? call->args[1] || !g_strv_contains(TABLES, name) : csv)
        return error_usage(error, "name one table: profiles, kernels, traces or simulations");
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return error_fail(
            error, "there is no store at %s; run a campaign, or name one with --store", path);
    g_autoptr(Store) store = store_open(path, false, error);
    g_autoptr(json_t) results = store ? results_read(store, error) : NULL;
    if (!results || !results_complete(results, store, error))
        return ERROR_FAILED;
    if (call->json)
        json_print(g_steal_pointer(&results), stdout);
    else if (!results_view_print(results, name, format, stdout))
        style_message("%s has no %s", path, name ?: "results of a campaign");
    return 0;
}

const Command RESULTS_COMMAND = {
    .name = "report",
    .arguments = "[profiles|kernels|traces|simulations]",
    .summary = "Show the results, with predicted against measured cycles",
    .examples = "  gpugauge collect report\n"
                "  gpugauge collect report simulations --csv",
    .traits = TAKES_WORDS,
    .options = OPTIONS,
    .run = run_report,
};
