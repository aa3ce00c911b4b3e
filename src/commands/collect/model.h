/* A YAML file of simulations: the simulator, its version, and the traces to run it on. */
#pragma once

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
