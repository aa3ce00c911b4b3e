#include "commands/collect/model.h"

#include "base/folder.h"
#include "commands/collect/row.h"
#include "commands/collect/yaml_settings.h"

#include <string.h>

static const char *const KEYS[] = {"experiment", "trace-id", "upload-to-server", "timeout", NULL};
static const char *const EXPERIMENT_KEYS[] = {"version", "message", "runfile", "args", NULL};

void model_free(Model *model)
{
    g_ptr_array_unref(model->args);
    g_ptr_array_unref(model->trace_ids);
    g_free(model->runfile);
    g_clear_pointer(&model->root, yaml_tree_free);
    g_free(model);
}

static bool add_options(GPtrArray *words, const YamlNode *map, GError **error)
{
    for (guint i = 0; i < map->keys->len; i++) {
        const YamlNode *key = map->keys->pdata[i], *value = map->items->pdata[i];
        if (!value->text)
            return yaml_fail(key, error, "'%s' takes one value", key->text);
        g_ptr_array_add(words, g_strconcat(*key->text == '-' ? "" : "-", key->text, NULL));
        if (value->kind == YAML_TEXT)
            g_ptr_array_add(words, g_strdup(value->text));
    }
    return true;
}

/* One line of words, a list of words, or a map of options. */
static bool read_args(Model *model, const YamlNode *args, GError **error)
{
    if (args && args->kind == YAML_TEXT) {
        g_auto(GStrv) words = *args->text ? yaml_command_words(args, error) : g_new0(char *, 1);
        for (char **word = words; word && *word; word++)
            g_ptr_array_add(model->args, g_strdup(*word));
        return words != NULL;
    }
    g_autoptr(GPtrArray) items = yaml_as_list(args);
    for (guint i = 0; i < items->len; i++) {
        const YamlNode *item = items->pdata[i];
        if (item->kind == YAML_LIST)
            return yaml_fail(item, error, "expected one word");
        if (item->kind == YAML_TEXT)
            g_ptr_array_add(model->args, g_strdup(item->text));
        else if (!add_options(model->args, item, error))
            return false;
    }
    return true;
}

static bool read_experiment(Model *model, GError **error)
{
    const YamlNode *experiment = yaml_get(model->root, "experiment");
    const char *runfile;
    if (!experiment)
        return yaml_fail(model->root, error, "'experiment' is missing");
    if (!yaml_check_keys(experiment, EXPERIMENT_KEYS, error) ||
        !yaml_need_text(experiment, "version", &model->version, error) ||
        !yaml_get_text(experiment, "message", &model->message, error) ||
        !yaml_need_text(experiment, "runfile", &runfile, error))
        return false;
    bool is_here = strchr(runfile, '/') || g_file_test(runfile, G_FILE_TEST_IS_REGULAR);
    model->runfile = (is_here ? NULL : g_find_program_in_path(runfile)) ?: folder_absolute(runfile);
    return read_args(model, yaml_get(experiment, "args"), error);
}

static bool read_ids(Model *model, GError **error)
{
    g_autoptr(GPtrArray) items = yaml_as_list(yaml_get(model->root, "trace-id"));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < items->len; i++) {
        const YamlNode *item = items->pdata[i];
        g_autofree char *id = g_ascii_strdown(item->text ?: "", -1);
        if (!row_is_id(id))
            return yaml_fail(item, error,
                             "a trace id is 24 hex digits, as in the files in traceid/");
        if (g_hash_table_contains(seen, id))
            continue;
        g_hash_table_add(seen, id);
        g_ptr_array_add(model->trace_ids, g_steal_pointer(&id));
    }
    return true;
}

static bool read_all(Model *model, const Request *request, GError **error)
{
    const YamlNode *root = model->root;
    if (yaml_get(root, "cases"))
        return yaml_fail(root, error,
                         "this file lists cases, and not simulations; for all three "
                         "stages use 'gpugauge collect schedule'");
    bool read =
        yaml_check_keys(root, KEYS, error) &&
        yaml_get_flag(root, "upload-to-server", &model->uploads, error) &&
        yaml_get_quantity(root, "timeout", units_parse_duration, &model->timeout_s, error) &&
        units_parse_duration("--timeout", request->timeout, &model->timeout_s, error) &&
        units_parse_count("--jobs", request->jobs, 1, &model->jobs, error) &&
        read_experiment(model, error) && read_ids(model, error);
    model->uploads &= !request->local;
    return read;
}

Model *model_load(const char *path, const Request *request, GError **error)
{
    g_autoptr(Model) model = g_new(Model, 1);
    *model = (Model){.root = yaml_load(path, error),
                     .message = "",
                     .args = g_ptr_array_new_with_free_func(g_free),
                     .jobs = 1,
                     .trace_ids = g_ptr_array_new_with_free_func(g_free)};
    return model->root && read_all(model, request, error) ? g_steal_pointer(&model) : NULL;
}

char **model_command_line(const Model *model, const char *trace_folder)
{
    char **argv = g_new0(char *, model->args->len + 4);
    argv[0] = g_strdup(model->runfile);
    argv[1] = g_strdup("-trace-dir");
    argv[2] = g_strdup(trace_folder);
    for (guint i = 0; i < model->args->len; i++)
        argv[3 + i] = g_strdup(model->args->pdata[i]);
    return argv;
}
