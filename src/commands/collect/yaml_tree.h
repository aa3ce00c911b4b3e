/* A YAML file as a tree in which every scalar is text and every node knows its line. */
#pragma once

#include "base/error.h"

enum { YAML_MOST_MIB = 8, YAML_MOST_DEPTH = 32 };

typedef enum { YAML_EMPTY, YAML_TEXT, YAML_LIST, YAML_MAP } YamlKind;

typedef struct YamlNode {
    YamlKind kind;
    const char *path;
    size_t line;
    char *text;
    GPtrArray *keys, *items; /* of YamlNode. Merges by "<<" have been made. */
    GPtrArray *owned;        /* of the root: every node */
} YamlNode;

/* Its root is a map. Messages quote no value of the file. */
YamlNode *yaml_load(const char *path, GError **error);
void yaml_tree_free(YamlNode *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(YamlNode, yaml_tree_free)

/* Sets an error that begins with the node's file and line, and gives false. */
bool yaml_fail(const YamlNode *node, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);
