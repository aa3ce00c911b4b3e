#include "tune_corpus.h"

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double quantile(GArray *values, double share)
{
    g_array_sort(values, compare_doubles);
    double at = share * (values->len - 1), low = g_array_index(values, double, (size_t)at);
    return low + (g_array_index(values, double, (size_t)ceil(at)) - low) * (at - floor(at));
}

static char **read_lines(const char *folder, const char *name, const char *suffix, GError **error)
{
    g_autofree char *path = g_strconcat(folder, "/", name, suffix, NULL), *text = NULL;
    return g_file_get_contents(path, &text, NULL, error) ? g_strsplit(text, "\n", -1) : NULL;
}

typedef struct {
    double setting; /* first, so that rows sort as doubles do */
    TunerRun run;
} Row;

static void take_medians(GArray *rows, Curve *curve)
{
    g_array_sort(rows, compare_doubles);
    const Row *row = (const Row *)rows->data;
    for (size_t i = 0; i < rows->len && curve->count < CURVE_MOST_SETTINGS;) {
        g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(double));
        g_autoptr(GArray) energies = g_array_new(FALSE, FALSE, sizeof(double));
        double setting = row[i].setting;
        do {
            g_array_append_val(times, row[i].run.time_s);
            g_array_append_val(energies, row[i].run.energy_j);
        } while (++i < rows->len && row[i].setting == setting);
        curve->setting[curve->count] = setting;
        curve->run[curve->count++] = (TunerRun){quantile(times, 0.5), quantile(energies, 0.5)};
    }
}

static bool load_curve(const char *folder, char **key, Curve *curve, GError **error)
{
    g_auto(GStrv) lines = read_lines(folder, key[0], ".csv", error);
    if (!lines)
        return false;
    g_autofree char *prefix = g_strjoin(",", key[0], key[1], key[2], key[3], "", NULL);
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(Row));
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, prefix))
            continue;
        g_auto(GStrv) cells = g_strsplit(*line, ",", -1);
        if (g_strv_length(cells) < 7)
            return error_fail(error, "%s/%s.csv: too few columns in '%s'", folder, key[0], *line);
        Row row = {units_parse_number(cells[4]),
                   {units_parse_number(cells[5]), units_parse_number(cells[6])}};
        g_array_append_val(rows, row);
    }
    curve->knob = g_str_equal(key[3], "clock_mhz") ? SEARCH_CLOCK : SEARCH_POWER_CAP;
    take_medians(rows, curve);
    return curve->count > 0 || error_fail(error, "%s/%s.csv: no row %s", folder, key[0], prefix);
}

GArray *corpus_load(const char *folder, GError **error)
{
    g_auto(GStrv) lines = read_lines(folder, "INDEX", ".tsv", error);
    if (!lines)
        return NULL;
    g_autoptr(GArray) recordings = g_array_new(FALSE, FALSE, sizeof(Recording));
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) cells = g_strsplit(*line, "\t", -1);
        if (line == lines || g_strv_length(cells) < 6)
            continue;
        Recording recording = {0};
        g_strlcpy(recording.group, cells[5], sizeof recording.group);
        if (!load_curve(folder, cells, &recording.curve, error))
            return NULL;
        g_array_append_val(recordings, recording);
    }
    return g_steal_pointer(&recordings);
}
