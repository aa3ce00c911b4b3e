/* The list under "cases:", in which each set of arguments is a case of its own. */
#pragma once

#include "commands/collect/yaml_tree.h"
#include "render/json.h"

enum { CASE_LIST_MOST = 100000 };

typedef struct {
    json_t *names;       /* "suite", "benchmark" and "param" */
    const char *command; /* as the file has it */
    char **argv;
} Case;

/* A list of Case that is not empty, and borrows from the tree. */
GPtrArray *case_list_read(const YamlNode *root, GError **error);
