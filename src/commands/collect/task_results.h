/* Takes what a Slurm task found into the campaign's store. Each result is taken once, however often
 * this is repeated, so it never comes back over one that has replaced it. */
#pragma once

#include "commands/collect/schedule_file.h"

/* The task must have ended, and may have written nothing. A failure is told, and ends nothing. */
void task_results_take(const char *task_store, const Agenda *agenda, Campaign *campaign);
