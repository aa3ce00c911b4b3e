/* A log on each node of an allocation. */
#pragma once

#include "device/gpus.h"
#include "process/job.h"
#include "render/json.h"

/* As monitor_run, with an agent on each node. `result` is {"nodes": [...]}, each with its "name"
 * and, unless it failed, its "log", "interrupted" and "samples". `fields` is the text of --fields,
 * or NULL. */
int node_logs_run(const char *path, double duration_s, double interval_s, const char *fields,
                  const char *sysroot, const JobSpec *job, Notify notify, json_t **result,
                  GError **error);

void node_logs_print(json_t *result, FILE *out);

/* An agent's side. Its log is `path` with the node's name before the extension. */
bool node_logs_serve(const Gpus *gpus, const char *path, double duration_s, double interval_s,
                     MetricSet fields, Notify notify, GError **error);
