#include "device/meter.h"

#include "base/sysfile.h"

#include <errno.h>
#include <string.h>

typedef enum { SOURCE_RAPL, SOURCE_CRAY, SOURCE_ACPI } MeterKind;

typedef struct {
    Meter meter; /* first, so that Meters.all can list these */
    MeterKind kind;
    int fd;
    bool is_power;
    double scale;     /* joules or watts per unit of the file */
    double range;     /* a RAPL counter wraps here; unknown for one that only resets */
    double last, sum; /* in the file's units */
} MeterSource;

/* Adds a meter that reads `path`, and gives it for the caller to complete. If the file cannot be
 * read, it gives NULL, and records the problem unless the file does not exist. */
static MeterSource *meter_add(Meters *meters, MeterKind kind, MeterScope scope, const char *name,
                              const char *path);

/* RAPL lists one physical counter under several names. Each is found once. */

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

static void meter_find_rapl(Meters *meters, const char *sysroot)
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

static const double LARGEST_WRAP_UJ = 30e9;

static void source_free(void *data)
{
    MeterSource *source = data;
    sysfile_close(&source->fd);
    g_free(source->meter.name);
    g_free(source);
}

static void record_problem(Meters *meters, const char *path, int cause)
{
    if (meters->problem)
        return;
    meters->problem = g_strdup_printf("cannot read %s: %s", path, g_strerror(cause));
    if (cause == EACCES || cause == EPERM)
        meters->fix = g_strdup("Use 'sudo gpugauge ...': it opens the meter as root and "
                               "does all else, the job included, as you.");
}

static MeterSource *meter_add(Meters *meters, MeterKind kind, MeterScope scope, const char *name,
                              const char *path)
{
    int fd = meters->open(path, meters->open_data);
    double value = fd >= 0 ? sysfile_number(fd) : NAN;
    if (!known(value)) {
        if (errno != ENOENT)
            record_problem(meters, path, errno);
        meters->incomplete |= scope == METER_PACKAGE || scope == METER_DRAM;
        sysfile_close(&fd);
        return NULL;
    }
    MeterSource *source = g_new(MeterSource, 1);
    *source = (MeterSource){
        .meter = {.name = g_strdup(name), .scope = scope, .energy_j = NAN, .power_w = NAN},
        .kind = kind,
        .fd = fd,
        .scale = 1,
        .range = NAN,
        .last = value,
    };
    g_ptr_array_add(meters->all, source);
    return source;
}

static void find_cray(Meters *meters, const char *sysroot)
{
    static const struct {
        const char *file, *name;
        MeterScope scope;
    } COUNTERS[] = {
        {"energy", "cray node", METER_MACHINE},
        {"cpu_energy", "cray cpu", METER_PART},
        {"memory_energy", "cray memory", METER_PART},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(COUNTERS); i++) {
        g_autofree char *path =
            g_strconcat(sysroot, "/sys/cray/pm_counters/", COUNTERS[i].file, NULL);
        MeterSource *source =
            meter_add(meters, SOURCE_CRAY, COUNTERS[i].scope, COUNTERS[i].name, path);
        if (source)
            source->meter.lag.refresh_s = 0.1;
    }
}

static void find_acpi(Meters *meters, const char *sysroot)
{
    g_autofree char *folder = g_strconcat(sysroot, "/sys/class/hwmon", NULL);
    g_autoptr(GPtrArray) entries = sysfile_list(folder, "hwmon*");
    for (guint i = 0; i < entries->len; i++) {
        g_autofree char *device = g_build_filename(folder, entries->pdata[i], "device", NULL);
        g_autofree char *name = sysfile_text("%s/name", device);
        if (g_strcmp0(name, "power_meter") != 0)
            continue;
        g_autofree char *path = g_build_filename(device, "power1_average", NULL);
        MeterSource *source = meter_add(meters, SOURCE_ACPI, METER_MACHINE, "acpi machine", path);
        if (!source)
            continue;
        g_autofree char *interval_ms = sysfile_text("%s/power1_average_interval", device);
        source->meter.lag.window_s = fmax(units_parse_number(interval_ms ?: "") / 1000, 1);
        source->is_power = true;
        source->scale = 1e-6;
        return;
    }
}

static bool count_scope(Meters *meters, MeterKind kind, MeterScope scope)
{
    bool any = false;
    for (guint i = 0; i < meters->all->len; i++) {
        MeterSource *source = meters->all->pdata[i];
        if (source->kind == kind && source->meter.scope == scope)
            any = source->meter.counted = true;
    }
    return any;
}

/* Counters come before ACPI's meter, which is wider but averages over seconds or minutes. */
static void choose_counted(Meters *meters)
{
    bool on_cray = count_scope(meters, SOURCE_CRAY, METER_MACHINE);
    if (!on_cray && count_scope(meters, SOURCE_RAPL, METER_PACKAGE)) {
        meters->covers = count_scope(meters, SOURCE_RAPL, METER_DRAM) ? "CPU and memory" : "CPU";
        return;
    }
    meters->incomplete = false;
    if (on_cray || count_scope(meters, SOURCE_ACPI, METER_MACHINE))
        meters->covers = "whole machine";
    else if (count_scope(meters, SOURCE_RAPL, METER_PLATFORM))
        meters->covers = "platform";
    meters->includes_gpus = meters->covers != NULL;
}

Meters *meters_none(void)
{
    Meters *meters = g_new0(Meters, 1);
    meters->all = g_ptr_array_new_with_free_func(source_free);
    return meters;
}

Meters *meters_open(const char *sysroot, MeterOpener open, void *open_data)
{
    Meters *meters = meters_none();
    meters->open = open;
    meters->open_data = open_data;
    find_cray(meters, sysroot);
    meter_find_rapl(meters, sysroot);
    find_acpi(meters, sysroot);
    choose_counted(meters);
    return meters;
}

void meters_free(Meters *meters)
{
    g_ptr_array_unref(meters->all);
    g_free(meters->problem);
    g_free(meters->fix);
    g_free(meters);
}

/* A step back is a wrap if the range is known and a CPU could have used what that implies.
 * Otherwise the counter was reset, as by a suspend, and how much it missed cannot be known. */
static double counter_step(double last, double now, double range)
{
    if (now >= last)
        return now - last;
    double step = range - last + now;
    return step >= 0 && step < LARGEST_WRAP_UJ ? step : NAN;
}

static void source_read(MeterSource *source)
{
    double value = sysfile_number(source->fd);
    if (source->is_power) {
        source->meter.power_w = value * source->scale;
        return;
    }
    source->meter.energy_j = NAN;
    if (!known(value))
        return;
    double step = counter_step(source->last, value, source->range);
    source->last = value;
    if (known(step))
        source->sum += step;
    else
        source->meter.resets++;
    source->meter.energy_j = source->sum * source->scale;
}

void meters_read(Meters *meters)
{
    for (guint i = 0; i < meters->all->len; i++)
        source_read(meters->all->pdata[i]);
}
