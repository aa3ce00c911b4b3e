/* Takes what a Slurm task found into the campaign's store. It can be repeated. */
#pragma once

#include "collect/agenda.h"

/* A task that has written nothing is no failure. */
bool task_results_take(const char *task_store, const Agenda *agenda, Campaign *campaign,
                       GError **error);
