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
    GPtrArray *traces; /* ids, then absolute paths of folders; without repeats; may be empty */
} Simulator;

Simulator *simulator_load(const char *path, const Request *request, GError **error);
void simulator_free(Simulator *simulator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Simulator, simulator_free)

char **simulator_command_line(const Simulator *simulator, const char *trace_folder);

/* Whether the simulator is there. */
bool simulations_check(const Simulator *simulator, GError **error);

/* Lists the results in the order of `ids`, among which may be folders. False only if nothing more
 * can be done. */
bool simulations_run(Campaign *campaign, const Simulator *simulator, const GPtrArray *ids,
                     GError **error);

/* The campaign's result for a row of traces in *row, or NULL. */
bool simulations_find_result(Campaign *campaign, const Simulator *simulator, const json_t *trace,
                             json_t **row, GError **error);

void simulations_print(const Simulator *simulator, const char *trace_name);
