/* An app's shares and its project's file from before the first change, to and from JSON. */
#pragma once

#include "base/slice.h"
#include "commands/govern/boinc/host.h"
#include "render/json.h"

typedef struct {
    char *project_url, *app;
    GArray *versions; /* of BoincVersion */
    bool had_file;
    GString *file;
} ShareMemory;

json_t *memory_to_json(const BoincApp *app, bool has_file, Slice file);

ShareMemory *memory_from_json(const json_t *json, GError **error);
void memory_free(ShareMemory *memory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ShareMemory, memory_free)
