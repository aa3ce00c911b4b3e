#include "cli/command.h"

const Command SERVE_COMMAND = {
    .name = "serve",
    .summary = "Export metrics to Prometheus",
    .program = "gpugauge-serve",
};
