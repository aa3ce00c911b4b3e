#include "commands/govern/boinc/host.h"

static void version_clear(void *version)
{
    g_free(((BoincVersion *)version)->plan_class);
}

GArray *boinc_versions_new(void)
{
    GArray *versions = g_array_new(FALSE, FALSE, sizeof(BoincVersion));
    g_array_set_clear_func(versions, version_clear);
    return versions;
}

const BoincApp *boinc_host_app(const BoincHost *host, const char *project_url, const char *name)
{
    for (unsigned i = 0; i < host->apps->len; i++) {
        const BoincApp *app = host->apps->pdata[i];
        if (g_str_equal(app->name, name) && g_str_equal(app->project_url, project_url))
            return app;
    }
    return NULL;
}
