#include "commands/collect/yaml_settings.h"

#include "base/typo.h"
#include "base/units.h"

#include <string.h>

static char *usual_spelling(const YamlNode *key)
{
    return g_strdelimit(g_ascii_strdown(key->text, -1), "_ ", '-');
}

bool yaml_check_keys(const YamlNode *map, const char *const *keys, GError **error)
{
    if (!map)
        return true;
    if (map->kind != YAML_MAP)
        return yaml_fail(map, error, "expected settings such as '%s: ...'", *keys);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < map->keys->len; i++) {
        const YamlNode *key = map->keys->pdata[i];
        g_autofree char *typed = usual_spelling(key);
        /* After "password:secret" without a space, the key holds a value. */
        int shown = (int)strcspn(key->text, ":=");
        if (key->text[shown] == ':')
            return yaml_fail(key, error, "a space is missing after the colon of '%.*s'", shown,
                             key->text);
        /* In "{password: ab,cd}" the end of the value is a key. */
        if (((const YamlNode *)map->items->pdata[i])->kind == YAML_EMPTY &&
            typo_distance(typed, typo_nearest(typed, keys)) > strlen(typed) / 3)
            return yaml_fail(key, error,
                             "a word here is no setting, and has no value; quote a value that "
                             "holds a comma");
        if (!g_strv_contains(keys, typed))
            return yaml_fail(key, error, "'%.*s' is not a setting here; the nearest is '%s'", shown,
                             key->text, typo_nearest(typed, keys));
        if (!g_hash_table_add(seen, g_steal_pointer(&typed)))
            return yaml_fail(key, error, "'%s' is given twice", key->text);
    }
    return true;
}

const YamlNode *yaml_get(const YamlNode *map, const char *key)
{
    for (guint i = 0; map && map->kind == YAML_MAP && i < map->keys->len; i++) {
        g_autofree char *typed = usual_spelling(map->keys->pdata[i]);
        const YamlNode *value = map->items->pdata[i];
        if (g_str_equal(typed, key))
            return value->kind == YAML_EMPTY ? NULL : value;
    }
    return NULL;
}

bool yaml_get_text(const YamlNode *map, const char *key, const char **text, GError **error)
{
    const YamlNode *value = yaml_get(map, key);
    if (value && value->kind != YAML_TEXT)
        return yaml_fail(value, error, "'%s' takes one value", key);
    if (value && *value->text)
        *text = value->text;
    return true;
}

bool yaml_need_text(const YamlNode *map, const char *key, const char **text, GError **error)
{
    *text = NULL;
    if (!yaml_get_text(map, key, text, error))
        return false;
    return *text || yaml_fail(map, error, "'%s' is missing", key);
}

bool yaml_get_flag(const YamlNode *map, const char *key, bool *flag, GError **error)
{
    static const char *const YES[] = {"true", "yes", "on", "y", "1", NULL};
    static const char *const NO[] = {"false", "no", "off", "n", "0", NULL};
    const char *text = NULL;
    if (!yaml_get_text(map, key, &text, error))
        return false;
    if (!text)
        return true;
    g_autofree char *word = g_ascii_strdown(text, -1);
    *flag = g_strv_contains(YES, word);
    return *flag || g_strv_contains(NO, word) ||
           yaml_fail(yaml_get(map, key), error, "'%s' must be true or false", key);
}

bool yaml_get_count(const YamlNode *map, const char *key, unsigned least, unsigned *count,
                    GError **error)
{
    const char *text = NULL;
    g_autoptr(GError) cause = NULL;
    return yaml_get_text(map, key, &text, error) &&
           (units_parse_count(key, text, least, count, &cause) ||
            yaml_fail(yaml_get(map, key), error, "%s", cause->message));
}

GPtrArray *yaml_as_list(const YamlNode *node)
{
    GPtrArray *list = g_ptr_array_new();
    if (node && node->kind != YAML_LIST)
        g_ptr_array_add(list, (YamlNode *)node);
    for (guint i = 0; node && node->kind == YAML_LIST && i < node->items->len; i++)
        if (((const YamlNode *)node->items->pdata[i])->kind != YAML_EMPTY)
            g_ptr_array_add(list, node->items->pdata[i]);
    return list;
}

bool yaml_get_quantity(const YamlNode *map, const char *key,
                       bool (*parse)(const char *, const char *, double *, GError **),
                       double *quantity, GError **error)
{
    const char *text = NULL;
    g_autoptr(GError) cause = NULL;
    return yaml_get_text(map, key, &text, error) &&
           (parse(key, text, quantity, &cause) ||
            yaml_fail(yaml_get(map, key), error, "%s", cause->message));
}

char **yaml_command_words(const YamlNode *node, GError **error)
{
    char **words = NULL;
    g_autoptr(GError) cause = NULL;
    if (g_file_test(node->text, G_FILE_TEST_IS_REGULAR))
        return g_strdupv((char *[]){node->text, NULL});
    if (!g_shell_parse_argv(node->text, NULL, &words, &cause))
        yaml_fail(node, error, "%s", cause->message);
    return words;
}
