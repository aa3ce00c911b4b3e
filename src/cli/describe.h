/* The answer to --describe: the tables behind --help as JSON, from which the build writes the
 * manual pages and the shell completion. Its keys are those of manual/topic.h. */
#pragma once

#include "cli/program.h"
#include "render/json.h"

json_t *describe_command(const char *program, const Command *command);
json_t *describe_program(const Program *program);
