/* RAPL lists one physical counter under several names. This file finds each once. */
#include "base/sysfile.h"
#include "device/meter_source.h"

#include <string.h>

/* No package draws this much in the time between two reads that follow one another. */
static const double SAME_COUNTER_UJ = 5e6;

static MeterScope scope_of(const char *name)
{
    if (g_str_has_prefix(name, "package-"))
        return METER_PACKAGE;
    if (g_str_equal(name, "dram"))
        return METER_DRAM;
    return g_str_has_prefix(name, "psys") ? METER_PLATFORM : METER_PART;
}

/* "rapl package-1-die-0" is of socket 1. Without dies in the name there is no socket to share. */
static int socket_of_die(const Meter *meter)
{
    const char *prefix = "rapl package-";
    if (meter->scope != METER_PACKAGE || !strstr(meter->name, "-die-"))
        return -1;
    return (int)g_ascii_strtoll(meter->name + strlen(prefix), NULL, 10);
}

/* On some processors every die shows the socket's counter. Counters that really differ have
 * drifted far apart since boot, while a copy, read between two reads of its original, keeps up. */
static bool mirrors(const MeterSource *die, const MeterSource *original)
{
    double before = sysfile_number(original->fd), value = sysfile_number(die->fd);
    double after = sysfile_number(original->fd);
    return fmin(fabs(value - before), fabs(value - after)) < SAME_COUNTER_UJ;
}

static void demote_if_mirror(Meters *meters, MeterSource *die)
{
    int socket = socket_of_die(&die->meter);
    for (guint i = 0; socket >= 0 && i < meters->all->len; i++) {
        const MeterSource *other = meters->all->pdata[i];
        if (other != die && socket_of_die(&other->meter) == socket && mirrors(die, other))
            die->meter.scope = METER_PART;
    }
}

static bool is_listed(const Meters *meters, const char *name)
{
    for (guint i = 0; i < meters->all->len; i++)
        if (g_str_equal(((const Meter *)meters->all->pdata[i])->name, name))
            return true;
    return false;
}

/* `zone` is "intel-rapl:0", or "intel-rapl:0:1" for a subzone, which is named after its parent. */
static void add_zone(Meters *meters, const char *folder, const char *zone)
{
    g_autofree char *own = sysfile_text("%s/%s/name", folder, zone);
    if (!own)
        return;
    g_autofree char *parent = NULL;
    const char *last_colon = strrchr(zone, ':');
    if (last_colon != strchr(zone, ':')) {
        g_autofree char *parent_zone = g_strndup(zone, last_colon - zone);
        parent = sysfile_text("%s/%s/name", folder, parent_zone) ?: g_strdup(parent_zone);
    }
    g_autofree char *name =
        parent ? g_strdup_printf("rapl %s %s", parent, own) : g_strdup_printf("rapl %s", own);
    if (is_listed(meters, name))
        return;

    g_autofree char *path = g_strdup_printf("%s/%s/energy_uj", folder, zone);
    MeterSource *source = meter_add(meters, SOURCE_RAPL, scope_of(own), name, path);
    if (!source)
        return;
    g_autofree char *range = sysfile_text("%s/%s/max_energy_range_uj", folder, zone);
    source->range = range ? units_parse_number(range) : NAN;
    source->scale = 1e-6;
    demote_if_mirror(meters, source);
}

void meter_find_rapl(Meters *meters, const char *sysroot)
{
    /* The memory-mapped zones repeat the ordinary ones, so they count only in their absence. */
    static const char *const PATTERNS[] = {"intel-rapl:*", "intel-rapl-mmio:*"};
    g_autofree char *folder = g_strconcat(sysroot, "/sys/class/powercap", NULL);
    for (size_t kind = 0; kind < G_N_ELEMENTS(PATTERNS); kind++) {
        g_autoptr(GPtrArray) zones = sysfile_list(folder, PATTERNS[kind]);
        for (guint i = 0; i < zones->len; i++)
            add_zone(meters, folder, zones->pdata[i]);
        if (zones->len > 0)
            return;
    }
}
