/* A YAML file of benchmarks, and the flags that override it. Under "cases:", each set of arguments
 * is a case of its own. */
#pragma once

#include "commands/collect/profiler.h"
#include "commands/collect/request.h"
#include "commands/collect/yaml_tree.h"
#include "render/json.h"

enum { CASE_LIST_MOST = 100000 };

typedef struct {
    json_t *names;       /* "suite", "benchmark" and "param" */
    const char *command; /* as the file has it */
    char **argv;
} Case;

#define CASES_DEFAULT_TRACER "lib/tracer_tool.so"
#define CASES_DEFAULT_POST_PROCESSOR "lib/post-traces-processing"

typedef struct {
    YamlNode *root; /* owns the texts */
    unsigned device_id;
    unsigned repeats; /* 0 if the file does not say */
    bool uploads;
    const Profiler *profiler;
    const char *tracer, *post_processor;
    double timeout_s; /* unknown if none is given */
    double most_trace_bytes;
    Settings settings;
    Terms terms;
    GPtrArray *all; /* of Case */
} Cases;

Cases *cases_load(const char *path, const Request *request, GError **error);
void cases_free(Cases *cases);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cases, cases_free)
