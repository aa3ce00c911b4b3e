/* Profiles, traces and simulations in turn, for one file of cases or a folder of them. */
#pragma once

#include "commands/collect/campaign.h"

bool schedule_run(Campaign *campaign, const char *path, GError **error);
