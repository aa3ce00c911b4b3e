#include "cli/program.h"
#include "commands/doctor/doctor.h"
#include "device/select.h"
#include "sample/sampler.h"

static int run_doctor(const Invocation *call, GError **error)
{
    g_autoptr(Gpus) gpus = gpus_open(call->sysroot);
    g_autoptr(GPtrArray) list = select_named(gpus, call->gpus, error);
    if (!list)
        return ERROR_USAGE;
    g_autoptr(GPtrArray) findings = doctor_examine(gpus, list, call->meters, call->sysroot);
    for (const Command *const *command = program_commands(); *command; command++)
        if ((*command)->check_leftovers)
            (*command)->check_leftovers(findings);
    return checklist_print(findings, call->json, stdout) ? 0 : ERROR_FAILED;
}

const Command DOCTOR_COMMAND = {
    .name = "doctor",
    .summary = "Say what works on this machine, what does not, and how to fix it",
    .examples = "  gpugauge doctor\n"
                "  sudo gpugauge doctor --json",
    .traits = USES_GPUS | USES_METERS,
    .run = run_doctor,
};
