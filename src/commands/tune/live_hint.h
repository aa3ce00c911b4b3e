/* Tells whoever tunes a long job by repeated runs that one run would do. */
#pragma once

#include "cli/command.h"
#include "job/measure.h"

/* The command line with --live, and without the flags that it does not take. */
char *live_hint_command(const GOptionEntry *options, char **limits, const Invocation *call);

typedef struct {
    const char *command;
    unsigned max_runs;
    Notify notify;
    double due_s;
} LiveHint;

/* `spec` with an observer that gives the hint once the run has lasted long. */
RunSpec live_hint_attach(LiveHint *hint, const RunSpec *spec);
