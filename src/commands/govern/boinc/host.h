/* What a BOINC client has, as plain values, and the parsers of the replies that say so. Unknown
 * numbers are NAN, and text is valid UTF-8. */
#pragma once

#include "base/slice.h"
#include "base/units.h"

#include <sys/types.h>

typedef enum { BOINC_NVIDIA = 1, BOINC_AMD = 2, BOINC_INTEL = 4, BOINC_OTHER_GPU = 8 } BoincVendors;

typedef struct {
    char *plan_class;
    unsigned number;
    BoincVendors vendor; /* 0 for a CPU version */
    bool gpu_missing;    /* the client has no such GPU, and applies no share to it */
    double gpu_usage, cpu_usage;
} BoincVersion;

typedef struct {
    char *project_url, *project_name, *name;
    BoincVendors vendors; /* of its GPU versions; 0 if it has none */
    double gpu_usage;     /* what a new task gets: the least among its GPU versions */
    GArray *versions;     /* of BoincVersion */
} BoincApp;

typedef enum {
    BOINC_DOWNLOADING,
    BOINC_READY,   /* it has not started */
    BOINC_RUNNING, /* it has a process, which may be quitting */
    BOINC_WAITING, /* it has started, and was pre-empted or suspended */
    BOINC_DONE,
    BOINC_FAILED,
} BoincTaskState;

typedef struct {
    char *name, *plan_class;
    const BoincApp *app; /* never NULL */
    unsigned version;
    BoincVendors vendor; /* 0 for a CPU task */
    BoincTaskState state;
    bool suspended; /* it or its project, on request */
    bool gpu_missing;
    bool urgent; /* its deadline puts it first */
    pid_t pid;   /* 0 unless it is running */
    double fraction_done, elapsed_s, since_checkpoint_s;
    double work; /* the project's estimate, in operations */
} BoincTask;

typedef struct {
    unsigned version;            /* 80209 for 8.2.9 */
    unsigned gpu_suspend_reason; /* the client's code, as while the user is active; 0 if none */
    GPtrArray *apps;             /* of BoincApp */
    GPtrArray *tasks;            /* of BoincTask, in order of arrival */
    double cpus, gpus;           /* as the client counts them; GPUs of the most numerous kind */
} BoincHost;

static inline bool boinc_version_has_gpu(const BoincVersion *version)
{
    return version->vendor && !version->gpu_missing;
}

/* An empty array of BoincVersion that owns their text. */
GArray *boinc_versions_new(void);

/* NULL if the host has no such app. */
const BoincApp *boinc_host_app(const BoincHost *host, const char *project_url, const char *name);

typedef struct {
    const BoincApp *app;
    double work;
} Workunit;

typedef struct {
    unsigned version;
    double cpus, gpus;
    GPtrArray *apps; /* of BoincApp */
    GHashTable *workunits;
} Catalog;

/* `reply` is what stands between the reply's outer tags. A broken one is an error. */
Catalog *catalog_parse(Slice reply, GError **error);
void catalog_free(Catalog *catalog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Catalog, catalog_free)

/* NULL if it is not known. */
const Workunit *catalog_workunit(const Catalog *catalog, const char *project_url, const char *name);

/* A number from a reply as a count; 0 if it is unknown or absurd. */
static inline unsigned catalog_count(double value)
{
    return value >= 0 && value <= G_MAXINT ? (unsigned)value : 0;
}

/* Gives BoincTasks, which point into the catalog. `reply` is what stands between the reply's outer
 * tags, and a broken one is an error. *unknown_tasks counts the tasks that are left out because the
 * catalog does not know them. */
GPtrArray *boinc_tasks_parse(Slice reply, const Catalog *catalog, unsigned *unknown_tasks,
                             GError **error);
