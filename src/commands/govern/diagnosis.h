/* Why a client runs no GPU task, or none of the app that is to be governed. */
#pragma once

#include "commands/govern/boinc/host.h"

/* An app's GPU tasks. Each is counted once. */
typedef struct {
    unsigned running, runnable, downloading, suspended, gpu_missing, finished;
} TaskCounts;

/* Those of every app if `app` is NULL. */
TaskCounts diagnosis_count(const BoincHost *host, const BoincApp *app);

static inline unsigned diagnosis_unfinished(TaskCounts counts)
{
    return counts.running + counts.runnable + counts.downloading + counts.suspended +
           counts.gpu_missing;
}

/* NULL if a GPU task runs. */
char *diagnosis_idle(const BoincHost *host);

/* What is wrong with governing `name`, which is one of `governed`; NULL if nothing is. */
char *diagnosis_named_app(const BoincHost *host, const char *name, const char *const *governed);
