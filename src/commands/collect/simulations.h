/* Runs the user's simulator on traces, several at once. */
#pragma once

#include "commands/collect/campaign.h"
#include "commands/collect/model.h"

/* Whether the simulator is there. */
bool simulations_check(const Model *model, GError **error);

/* Lists the results in the order of `ids`. False only if nothing more can be done. */
bool simulations_run(Campaign *campaign, const Model *model, const GPtrArray *ids, GError **error);

/* The campaign's result for a row of traces in *row, or NULL. */
bool simulations_recall(Campaign *campaign, const Model *model, const json_t *trace, json_t **row,
                        GError **error);

void simulations_print(const Model *model, const char *trace_name);
