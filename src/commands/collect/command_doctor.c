#include "commands/collect/checkup.h"
#include "commands/collect/commands.h"
#include "results/checklist.h"

static const GOptionEntry OPTIONS[] = {
    OPTION_COLLECT,
    OPTION_SECRET,
    OPTION_FLAG("local", 0, &request.local, "Do not try the services"),
    OPTION_CUDA,
    OPTIONS_TRACER,
    OPTION_END,
};

static int run_doctor(const Invocation *call, GError **error)
{
    g_autoptr(Campaign) campaign = commands_campaign(call, error);
    g_autoptr(GPtrArray) findings = campaign ? checkup_run(campaign) : NULL;
    return findings && checklist_print(findings, call->json, stdout) ? 0 : ERROR_FAILED;
}

const Command CHECKUP_COMMAND = {
    .name = "doctor",
    .summary = "Check the GPU, the profilers, the tracer and the services",
    .examples = "  gpugauge collect doctor\n"
                "  gpugauge collect doctor --collect etc/polybench/atax.yaml",
    .traits = USES_GPUS,
    .options = OPTIONS,
    .run = run_doctor,
};
