/* What only the large reply to get_state tells: the apps, and the app of each workunit. Pure. */
#pragma once

#include "base/slice.h"
#include "commands/govern/boinc/host.h"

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
