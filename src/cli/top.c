#include "cli/command.h"

const Command TOP_COMMAND = {
    .name = "top",
    .summary = "Watch the GPUs and their processes, or replay a log",
    .program = "gpugauge-top",
};
