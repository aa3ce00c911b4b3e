#include "cli/command.h"
#include "device/select.h"
#include "view/status_view.h"

static int run_status(const Invocation *call, GError **error)
{
    g_autoptr(Gpus) gpus = gpus_open(call->sysroot);
    status_view_explain(gpus);
    g_autoptr(GPtrArray) list = select_named(gpus, call->gpus, error);
    if (!list)
        return ERROR_USAGE;
    if (call->json)
        json_print(status_view_json(gpus, list), stdout);
    else if (list->len > 0)
        status_view_print(gpus, list, stdout);
    return list->len > 0 ? 0 : ERROR_FAILED;
}

const Command STATUS_COMMAND = {
    .name = "status",
    .summary = "Show the GPUs and their processes",
    .examples = "  gpugauge status\n"
                "  gpugauge status --gpus 0,2 --json",
    .traits = USES_GPUS,
    .run = run_status,
};
