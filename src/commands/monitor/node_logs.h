/* A log on each node of an allocation. */
#pragma once

#include "commands/monitor/recorder.h"

/* As recorder_run, with an agent on each node. `job` may be NULL. `result` is {"nodes": [...]},
 * each with its "name" and, unless it failed, its "log", "interrupted" and "samples". `fields` is
 * the text of --fields, or NULL. */
int node_logs_run(const RecorderSpec *spec, const char *fields, const char *sysroot,
                  const JobSpec *job, json_t **result, GError **error);

void node_logs_print(json_t *result, FILE *out);

/* An agent's side. Its log has the node's name before the extension. */
bool node_logs_serve(const Gpus *gpus, const RecorderSpec *spec, GError **error);
