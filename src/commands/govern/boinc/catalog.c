#include "commands/govern/boinc/catalog.h"

#include "commands/govern/boinc/markup.h"

/* Apps, versions and workunits follow their project as its siblings. */
typedef struct {
    Catalog *catalog;
    char *url, *name;
    GHashTable *apps;     /* of this project, by name */
    bool lists_gpus;      /* whether `present` is known */
    BoincVendors present; /* the kinds of GPU that the client has */
} Reader;

static void reader_clear(Reader *reader)
{
    g_free(reader->url);
    g_free(reader->name);
    g_hash_table_unref(reader->apps);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_clear)

static void app_free(void *data)
{
    BoincApp *app = data;
    g_free(app->project_url);
    g_free(app->project_name);
    g_free(app->name);
    g_array_unref(app->versions);
    g_free(app);
}

void catalog_free(Catalog *catalog)
{
    g_ptr_array_unref(catalog->apps);
    g_hash_table_unref(catalog->workunits);
    g_free(catalog);
}

static char *workunit_key(const char *project_url, const char *name)
{
    return g_strconcat(project_url, "\n", name, NULL);
}

const Workunit *catalog_workunit(const Catalog *catalog, const char *project_url, const char *name)
{
    g_autofree char *key = workunit_key(project_url, name);
    return g_hash_table_lookup(catalog->workunits, key);
}

static BoincVendors vendor_in(Slice parent, const char *child)
{
    g_autofree char *name = markup_child_text(parent, child);
    if (g_str_equal(name, "CPU"))
        return 0;
    if (g_str_equal(name, "NVIDIA") || g_str_equal(name, "CUDA"))
        return BOINC_NVIDIA;
    if (g_str_equal(name, "ATI"))
        return BOINC_AMD;
    return g_str_equal(name, "intel_gpu") ? BOINC_INTEL : BOINC_OTHER_GPU;
}

static bool read_project(Reader *reader, Slice text)
{
    g_free(reader->url);
    g_free(reader->name);
    reader->url = markup_child_text(text, "master_url");
    reader->name = markup_child_text(text, "project_name");
    g_hash_table_remove_all(reader->apps);
    /* A project has a back-off time for each kind of processor that the client found. */
    for (Element child; markup_next(&text, &child);) {
        if (markup_is(&child, "rsc_backoff_time")) {
            reader->lists_gpus = true;
            reader->present |= vendor_in(child.inner, "name");
        }
    }
    return *reader->url;
}

static bool read_app(Reader *reader, Slice text)
{
    if (!reader->url)
        return false;
    BoincApp *app = g_new(BoincApp, 1);
    *app = (BoincApp){.project_url = g_strdup(reader->url),
                      .project_name = g_strdup(*reader->name ? reader->name : reader->url),
                      .name = markup_child_text(text, "name"),
                      .gpu_usage = NAN,
                      .versions = boinc_versions_new()};
    g_ptr_array_add(reader->catalog->apps, app);
    g_hash_table_replace(reader->apps, app->name, app);
    return *app->name;
}

static BoincApp *app_of(const Reader *reader, Slice text)
{
    g_autofree char *name = markup_child_text(text, "app_name");
    return g_hash_table_lookup(reader->apps, name);
}

static bool read_version(Reader *reader, Slice text)
{
    BoincApp *app = app_of(reader, text);
    if (!app)
        return false;
    BoincVersion version = {.plan_class = markup_child_text(text, "plan_class"),
                            .number = catalog_count(markup_child_number(text, "version_num")),
                            .gpu_usage = NAN,
                            .cpu_usage = markup_child_number(text, "avg_ncpus")};
    Element coproc;
    while (markup_next(&text, &coproc)) {
        if (markup_is(&coproc, "coproc")) {
            version.vendor = vendor_in(coproc.inner, "type");
            version.gpu_usage = markup_child_number(coproc.inner, "count");
            version.gpu_missing = reader->lists_gpus && !(reader->present & version.vendor);
            break;
        }
    }
    g_array_append_val(app->versions, version);
    if (boinc_version_has_gpu(&version)) {
        app->vendors |= version.vendor;
        app->gpu_usage = fmin(app->gpu_usage, version.gpu_usage);
    }
    return version.vendor ? known(version.gpu_usage) : text.length == 0;
}

static bool read_workunit(Reader *reader, Slice text)
{
    const BoincApp *app = app_of(reader, text);
    if (!app)
        return false;
    g_autofree char *name = markup_child_text(text, "name");
    Workunit *workunit = g_new(Workunit, 1);
    *workunit = (Workunit){app, markup_child_number(text, "rsc_fpops_est")};
    g_hash_table_replace(reader->catalog->workunits, workunit_key(reader->url, name), workunit);
    return true;
}

static bool read_host(Reader *reader, Slice text)
{
    Catalog *catalog = reader->catalog;
    catalog->cpus = markup_child_number(text, "p_ncpus");
    Element all, kind;
    if (markup_find(text, "coprocs", &all))
        while (markup_next(&all.inner, &kind))
            catalog->gpus = fmax(catalog->gpus, markup_child_number(kind.inner, "count"));
    return true;
}

static bool read_element(Reader *reader, const Element *element)
{
    static const struct {
        const char *name;
        bool (*read)(Reader *, Slice);
    } PARTS[] = {{"workunit", read_workunit},
                 {"project", read_project},
                 {"app", read_app},
                 {"app_version", read_version},
                 {"host_info", read_host}};
    static const struct {
        const char *name;
        unsigned weight;
    } DIGITS[] = {{"core_client_major_version", 10000},
                  {"core_client_minor_version", 100},
                  {"core_client_release", 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(PARTS); i++)
        if (markup_is(element, PARTS[i].name))
            return PARTS[i].read(reader, element->inner);
    for (size_t i = 0; i < G_N_ELEMENTS(DIGITS); i++)
        if (markup_is(element, DIGITS[i].name))
            reader->catalog->version +=
                DIGITS[i].weight * MIN(catalog_count(markup_number(element->inner)), 99);
    return true;
}

Catalog *catalog_parse(Slice reply, GError **error)
{
    g_autoptr(Catalog) catalog = g_new(Catalog, 1);
    *catalog = (Catalog){0, NAN, NAN, g_ptr_array_new_with_free_func(app_free),
                         g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    g_auto(Reader) reader = {catalog, .apps = g_hash_table_new(g_str_hash, g_str_equal)};
    Element state, element;
    bool sound = markup_find(reply, "client_state", &state);
    while (sound && markup_next(&state.inner, &element))
        sound = read_element(&reader, &element);
    if (!sound || state.inner.length > 0 || catalog->version == 0) {
        error_set(error, ERROR_FAILED, "the BOINC client sent a broken reply to get_state");
        return NULL;
    }
    return g_steal_pointer(&catalog);
}
