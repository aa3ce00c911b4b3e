#include "demo/demo.h"
#include "cli/command.h"

static int run_demo(const Invocation *call, GError **error)
{
    if (call->json) {
        error_set(error, ERROR_USAGE, "demo has no JSON; the commands that it shows have");
        return ERROR_USAGE;
    }
    return demo_run(error) ? 0 : ERROR_FAILED;
}

const Command DEMO_COMMAND = {
    .name = "demo",
    .summary = "Take a one-minute tour on a simulated GPU",
    .examples = "  gpugauge demo",
    .run = run_demo,
};
