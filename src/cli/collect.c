#include "cli/command.h"

const Command COLLECT_COMMAND = {
    .name = "collect",
    .summary = "Run benchmark campaigns: profiles, traces and simulations",
    .program = "gpugauge-collect",
};
