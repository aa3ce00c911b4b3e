#include "cli/command.h"
#include "commands/demo/demo.h"

static int run_demo(G_GNUC_UNUSED const Invocation *call, GError **error)
{
    return demo_run(error) ? 0 : ERROR_FAILED;
}

const Command DEMO_COMMAND = {
    .name = "demo",
    .summary = "Take a one-minute tour on a simulated GPU",
    .examples = "  gpugauge demo",
    .traits = HAS_NO_JSON,
    .run = run_demo,
};
