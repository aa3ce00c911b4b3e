#include "tabular/zone.h"

GTimeZone *zone_new(const char *option, const char *name, GError **error)
{
    if (!name)
        return g_time_zone_new_local();
    if (g_ascii_strcasecmp(name, "UTC") == 0)
        return g_time_zone_new_utc();
    /* GLib takes any name that it does not know for UTC. */
    g_autofree char *file =
        g_build_filename(g_getenv("TZDIR") ?: "/usr/share/zoneinfo", name, NULL);
    if (g_regex_match_simple("^[+-](0\\d|1[0-4])(:?[0-5]\\d)?$", name, 0, 0) ||
        (g_ascii_isupper(*name) && g_file_test(file, G_FILE_TEST_IS_REGULAR)))
        return g_time_zone_new(name);
    error_set(error, ERROR_USAGE,
              "%s: '%s' is not a known zone; write it like UTC, +01:00 or Europe/London", option,
              name);
    return NULL;
}

static int interval_at(GTimeZone *zone, double unix_s)
{
    return g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, (gint64)floor(unix_s));
}

static double offset_at(GTimeZone *zone, double unix_s)
{
    return g_time_zone_get_offset(zone, interval_at(zone, unix_s));
}

Instants zone_instants(GTimeZone *zone, double wall_s)
{
    double before_s = offset_at(zone, wall_s - SECONDS_PER_DAY);
    double after_s = offset_at(zone, wall_s + SECONDS_PER_DAY);
    if (before_s == after_s)
        return (Instants){wall_s - before_s, wall_s - before_s};
    double one_s = offset_at(zone, wall_s - before_s) == before_s ? wall_s - before_s : NAN;
    double other_s = offset_at(zone, wall_s - after_s) == after_s ? wall_s - after_s : NAN;
    return (Instants){fmin(one_s, other_s), fmax(one_s, other_s)};
}

Label zone_label(GTimeZone *zone, double unix_s)
{
    return units_label("%s %s", date_time_label(unix_s + offset_at(zone, unix_s)).text,
                       g_time_zone_get_abbreviation(zone, interval_at(zone, unix_s)));
}
