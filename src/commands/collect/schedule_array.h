/* A schedule as Slurm job arrays: one for each file, with a task for each case. A task writes a
 * store of its own, and needs neither the secrets nor the network. */
#pragma once

#include "commands/collect/schedule_file.h"

/* Submits the cases that are neither done nor queued, waits, and takes in and uploads the results.
 */
bool schedule_array_run(const GPtrArray *agendas, Campaign *campaign, GError **error);

/* Shows the script. */
bool schedule_array_print(const Agenda *agenda, const Campaign *campaign, GError **error);
