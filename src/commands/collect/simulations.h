/* Runs the user's simulator on traces, several at once, as a YAML file of simulations asks. */
#pragma once

#include "commands/collect/campaign.h"
#include "commands/collect/request.h"
#include "commands/collect/yaml_tree.h"

typedef struct {
    YamlNode *root; /* owns the texts */
    bool uploads;
    const char *version, *message;
    char *runfile;   /* absolute, since it runs in another folder */
    GPtrArray *args; /* words */
    double timeout_s;
    unsigned jobs;
    GPtrArray *trace_ids; /* without repeats; may be empty */
} Model;

Model *model_load(const char *path, const Request *request, GError **error);
void model_free(Model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)

char **model_command_line(const Model *model, const char *trace_folder);

/* Whether the simulator is there. */
bool simulations_check(const Model *model, GError **error);

/* Lists the results in the order of `ids`. False only if nothing more can be done. */
bool simulations_run(Campaign *campaign, const Model *model, const GPtrArray *ids, GError **error);

/* The campaign's result for a row of traces in *row, or NULL. */
bool simulations_recall(Campaign *campaign, const Model *model, const json_t *trace, json_t **row,
                        GError **error);

void simulations_print(const Model *model, const char *trace_name);
