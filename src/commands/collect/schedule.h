/* Profiles, traces and simulations in turn, for one file of cases or a folder of them, here or as
 * Slurm job arrays. */
#pragma once

#include "commands/collect/campaign.h"

bool schedule_run(Campaign *campaign, const char *path, GError **error);
