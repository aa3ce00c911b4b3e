/* A YAML file as a tree in which every scalar is text and every node knows its line, and the
 * settings in its maps. Their keys match in any letter case, and with '_' for '-'. */
#pragma once

#include "base/error.h"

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

/* Proves that `map` is a map, or NULL, with none but these keys; the error names the nearest. */
bool yaml_check_keys(const YamlNode *map, const char *const *keys, GError **error);

/* NULL if `map` is NULL, or the key is missing or has no value. */
const YamlNode *yaml_get(const YamlNode *map, const char *key);

/* Each of these leaves the result as it is if there is no value. The text belongs to the tree. */
bool yaml_get_text(const YamlNode *map, const char *key, const char **text, GError **error);
bool yaml_get_flag(const YamlNode *map, const char *key, bool *flag, GError **error);
bool yaml_get_count(const YamlNode *map, const char *key, unsigned least, unsigned *count,
                    GError **error);

/* The same for a key that must have a value. */
bool yaml_need_text(const YamlNode *map, const char *key, const char **text, GError **error);

/* A list of YamlNode: the items of a list, or any other node alone, or none for NULL. */
GPtrArray *yaml_as_list(const YamlNode *node);

/* A duration or a size, by one of the parsers of base/units.h. */
bool yaml_get_quantity(const YamlNode *map, const char *key,
                       bool (*parse)(const char *, const char *, double *, GError **),
                       double *quantity, GError **error);

/* A text as one word if it names a file, and else split as a shell would, with nothing expanded. */
char **yaml_command_words(const YamlNode *node, GError **error);
