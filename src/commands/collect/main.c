#include "base/bundle.h"
#include "cli/program.h"
#include "commands/collect/commands.h"

Request request;

static const Command *const COMMANDS[] = {
    &PROFILES_COMMAND, &TRACES_COMMAND,  &SIMULATIONS_COMMAND,
    &SCHEDULE_COMMAND, &RESULTS_COMMAND, &UPLOAD_COMMAND,
    &DELETE_COMMAND,   &CHECKUP_COMMAND, NULL,
};

Campaign *commands_campaign(const Invocation *call, GError **error)
{
    request.json = call->json;
    request.sysroot = call->sysroot;
    request.sbatch_options = slurm_flag;
    request.gpus = call->gpus;
    request.meters = call->meters;
    request.guardian = call->guardian;
    return campaign_new(&request, error);
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
    static const Program COLLECT = {
        .name = "gpugauge collect",
        .summary = "Runs the benchmarks that a YAML file lists, and keeps the results here or in "
                   "shared services.",
        .examples = "  gpugauge collect doctor\n"
                    "  gpugauge collect schedule --collect etc/polybench/atax.yaml --local\n"
                    "  gpugauge collect report",
        .commands = COMMANDS,
    };
    bundle_find_certificates();
    return program_main(&COLLECT, argv + 1);
}
