#include "commands/govern/boinc/memory.h"

/* The file is in base64, because its bytes need not be UTF-8. */
json_t *memory_to_json(const BoincApp *app, bool has_file, Slice file)
{
    json_t *versions = json_array();
    for (unsigned i = 0; i < app->versions->len; i++) {
        const BoincVersion *version = &g_array_index(app->versions, BoincVersion, i);
        json_array_append_new(versions, json_pack("{ss si sb so so}", "plan_class",
                                                  version->plan_class, "vendor", version->vendor,
                                                  "gpu_missing", version->gpu_missing, "gpu_usage",
                                                  json_quantity(version->gpu_usage), "cpu_usage",
                                                  json_quantity(version->cpu_usage)));
    }
    g_autofree char *bytes = g_base64_encode((const guchar *)file.at, file.length);
    return json_pack("{ss ss so sb ss}", "project_url", app->project_url, "app", app->name,
                     "versions", versions, "had_file", has_file, "file_base64", bytes);
}

void memory_free(ShareMemory *memory)
{
    g_free(memory->project_url);
    g_free(memory->app);
    g_array_unref(memory->versions);
    g_string_free(memory->file, TRUE);
    g_free(memory);
}

static double quantity(const json_t *object, const char *key)
{
    return json_to_quantity(json_object_get(object, key));
}

static bool read_version(const json_t *json, GArray *versions)
{
    BoincVersion version = {
        .plan_class = g_strdup(json_string_value(json_object_get(json, "plan_class"))),
        .vendor = (BoincVendors)json_integer_value(json_object_get(json, "vendor")),
        .gpu_missing = json_is_true(json_object_get(json, "gpu_missing")),
        .gpu_usage = quantity(json, "gpu_usage"),
        .cpu_usage = quantity(json, "cpu_usage"),
    };
    g_array_append_val(versions, version);
    return version.plan_class && (!version.vendor || version.gpu_usage >= 0);
}

ShareMemory *memory_from_json(const json_t *json, GError **error)
{
    g_autoptr(ShareMemory) memory = g_new(ShareMemory, 1);
    *memory = (ShareMemory){g_strdup(json_string_value(json_object_get(json, "project_url"))),
                            g_strdup(json_string_value(json_object_get(json, "app"))),
                            boinc_versions_new(), json_is_true(json_object_get(json, "had_file")),
                            g_string_new(NULL)};
    const json_t *versions = json_object_get(json, "versions");
    const char *encoded = json_string_value(json_object_get(json, "file_base64"));
    bool sound = memory->project_url && memory->app && encoded && json_array_size(versions) > 0;
    for (size_t i = 0; sound && i < json_array_size(versions); i++)
        sound = read_version(json_array_get(versions, i), memory->versions);
    if (!sound) {
        error_set(error, ERROR_FAILED, "the saved record of an app's share is damaged");
        return NULL;
    }
    size_t length;
    g_autofree guchar *bytes = g_base64_decode(encoded, &length);
    g_string_append_len(memory->file, (const char *)bytes, length);
    return g_steal_pointer(&memory);
}
