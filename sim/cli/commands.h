/* The commands of gpugauge-sim. Each gets its arguments, its own name first, and gives its exit
 * status unless it sets an error. */
#pragma once

#include "base/error.h"
#include "model/machine.h"

int command_init(char **args, GError **error);
int command_set(char **args, GError **error);
int command_work(char **args, GError **error);
int command_script(char **args, GError **error);
int command_predict(char **args, GError **error);
int command_truth(char **args, GError **error);

/* The machine that STATE_VARIABLE names. It is mapped once. */
Machine *command_machine(GError **error);
