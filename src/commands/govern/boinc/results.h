/* The reply to get_results as tasks. Pure. */
#pragma once

#include "commands/govern/boinc/catalog.h"

/* Gives BoincTasks, which point into the catalog. `reply` is what stands between the reply's outer
 * tags, and a broken one is an error. *strangers counts the tasks that are left out because the
 * catalog does not know them. */
GPtrArray *results_parse(Slice reply, const Catalog *catalog, unsigned *strangers, GError **error);
