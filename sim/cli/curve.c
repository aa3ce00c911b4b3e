#include "cli/curve.h"

#include "base/units.h"

#include <string.h>

static char **split_row(const char *line)
{
    char **cells = g_strsplit(line, ",", -1);
    for (char **cell = cells; *cell; cell++)
        g_strstrip(*cell);
    return cells;
}

static const char *cell(char **header, char **row, const char *name)
{
    for (; *header && *row; header++, row++)
        if (strcmp(*header, name) == 0)
            return *row;
    return "";
}

static double number(char **header, char **row, const char *name)
{
    return units_parse_number(cell(header, row, name));
}

/* Gives the row's knob, or CURVE_NONE if it lacks something. */
static unsigned parse_row(char **header, const char *line, CurvePoint *point)
{
    g_auto(GStrv) row = split_row(line);
    const char *knob = cell(header, row, "knob");
    double clock_mhz = number(header, row, strcmp(knob, "clock_mhz") ? "clock_mhz" : "setting");
    double cap_w =
        number(header, row, g_str_has_prefix(knob, "power_") ? "setting" : "power_cap_w");
    point->setting = known(clock_mhz) ? clock_mhz : cap_w;
    point->time_s = number(header, row, "time_s");
    point->power_w = number(header, row, "power_w");
    if (!known(point->power_w))
        point->power_w = number(header, row, "energy_j") / point->time_s;
    if (!(point->setting > 0 && point->time_s > 0 && point->power_w > 0))
        return CURVE_NONE;
    return known(clock_mhz) ? CURVE_CLOCK : CURVE_CAP;
}

static int by_setting(const void *a, const void *b)
{
    double left = ((const CurvePoint *)a)->setting, right = ((const CurvePoint *)b)->setting;
    return (left > right) - (left < right);
}

static bool average_repeats(GArray *rows, Curve *curve)
{
    g_array_sort(rows, by_setting);
    unsigned repeats = 0;
    for (guint i = 0; i < rows->len; i++) {
        CurvePoint row = g_array_index(rows, CurvePoint, i);
        if (i == 0 || row.setting != curve->points[curve->count - 1].setting) {
            if (curve->count == MAX_CURVE_POINTS)
                return false;
            curve->points[curve->count++] = row;
            repeats = 0;
        }
        CurvePoint *mean = &curve->points[curve->count - 1];
        repeats++;
        mean->time_s += (row.time_s - mean->time_s) / repeats;
        mean->power_w += (row.power_w - mean->power_w) / repeats;
    }
    return curve->count >= 2;
}

bool curve_read(const char *path, Curve *curve, GError **error)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, error))
        return false;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_auto(GStrv) header = split_row(lines[0] ?: "");
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(CurvePoint));
    *curve = (Curve){0};
    for (unsigned i = 1; lines[0] && lines[i]; i++) {
        if (*g_strstrip(lines[i]) == '\0')
            continue;
        CurvePoint point = {0};
        unsigned knob = parse_row(header, lines[i], &point);
        if (knob == CURVE_NONE || (curve->knob != CURVE_NONE && knob != curve->knob))
            return error_usage(error,
                               "%s:%u: each row needs positive numbers under clock_mhz (or each "
                               "under power_cap_w), time_s, and power_w or energy_j",
                               path, i + 1);
        curve->knob = knob;
        g_array_append_val(rows, point);
    }
    if (!average_repeats(rows, curve))
        return error_usage(error, "%s: a curve needs 2 to %d settings", path, MAX_CURVE_POINTS);
    return true;
}
