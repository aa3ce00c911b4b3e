#include "device/drm_fdinfo.h"

#include "base/sysfile.h"
#include "base/units.h"

#include <string.h>

static double parse_bytes(const char *text)
{
    char *unit;
    double count = sysfile_parse_number(text, &unit);
    if (!(count >= 0))
        return NAN;
    if (strstr(unit, "MiB"))
        return count * BYTES_PER_MIB;
    return strstr(unit, "KiB") || strstr(unit, "kB") ? count * 1024 : count;
}

static const char *after(const char *key, const char *prefix)
{
    return g_str_has_prefix(key, prefix) ? key + strlen(prefix) : NULL;
}

const DrmEngine *drm_fdinfo_engine(const DrmClient *client, const char *name)
{
    for (unsigned i = 0; i < client->engine_count; i++)
        if (g_str_equal(client->engines[i].name, name))
            return &client->engines[i];
    return NULL;
}

static void parse_engine(DrmClient *client, const char *key, const char *value)
{
    const char *capacity = after(key, "drm-engine-capacity-"),
               *clock = after(key, "drm-total-cycles-");
    const char *name = capacity ?: clock ?: after(key, "drm-engine-") ?: after(key, "drm-cycles-");
    if (!name)
        return;
    DrmEngine *engine = (DrmEngine *)drm_fdinfo_engine(client, name);
    if (!engine && client->engine_count == DRM_MOST_ENGINES)
        return;
    if (!engine) {
        engine = &client->engines[client->engine_count++];
        *engine = (DrmEngine){.clock = NAN, .capacity = 1};
        g_strlcpy(engine->name, name, sizeof engine->name);
    }
    double number = fmax(sysfile_parse_number(value, NULL), 0);
    if (capacity)
        engine->capacity = fmax(number, 1);
    else if (clock)
        engine->clock = number;
    else
        engine->busy = number;
    client->timed = true;
}

static void add_bytes(double *sum, const char *value)
{
    double bytes = parse_bytes(value);
    if (known(bytes))
        *sum = fmax(*sum, 0) + bytes;
}

static void parse_pair(DrmClient *client, const char *key, const char *value)
{
    /* amdgpu has had three names for the same bytes, and may print more than one. */
    static const char *const VRAM_KEYS[] = {"drm-resident-vram", "drm-memory-vram", "vram mem",
                                            NULL};
    static const char *const HOST_KEYS[] = {"drm-resident-system0", "drm-resident-system",
                                            "drm-resident-gtt", NULL};
    if (g_str_equal(key, "drm-pdev") || g_str_equal(key, "pdev"))
        g_strlcpy(client->pci_address, value, sizeof client->pci_address);
    else if (g_str_equal(key, "drm-client-id") || (g_str_equal(key, "pasid") && !client->id))
        client->id = g_ascii_strtoull(value, NULL, 10);
    else if (g_str_equal(key, "drm-driver"))
        client->timed |= g_str_equal(value, "amdgpu");
    else if (g_strv_contains(VRAM_KEYS, key))
        client->vram_bytes = fmax(client->vram_bytes, parse_bytes(value));
    else if (after(key, "drm-resident-vram") || after(key, "drm-resident-local"))
        add_bytes(&client->vram_bytes, value); /* a region for each tile */
    else if (g_strv_contains(HOST_KEYS, key))
        add_bytes(&client->host_bytes, value);
    else
        parse_engine(client, key, value);
}

bool drm_fdinfo_parse(char *text, DrmClient *client)
{
    *client = (DrmClient){.vram_bytes = NAN, .host_bytes = NAN};
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *key = g_strstrip(strsep(&line, ":"));
        if (line)
            parse_pair(client, key, g_strstrip(line));
    }
    return *client->pci_address;
}

static bool has_used(const DrmClient *client, const char *name)
{
    const DrmEngine *engine = drm_fdinfo_engine(client, name);
    return engine && engine->busy > 0;
}

/* Games and desktops use the compute queues too, but beside the graphics one. */
bool drm_fdinfo_computes(const DrmClient *client)
{
    return (has_used(client, "compute") || has_used(client, "ccs")) &&
           !(has_used(client, "gfx") || has_used(client, "render") || has_used(client, "rcs"));
}
