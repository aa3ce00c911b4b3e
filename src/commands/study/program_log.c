/* The performance that a job's program reported. */
#include "commands/study/inputs.h"

#include "commands/study/study.h"
#include "tabular/csv_reader.h"

static const double MFLOP_PER_TFLOP = 1e6;

/* Until August 2022 Grid wrote the first for Dhop and then for DhopEO, besides the other two. */
enum { FULL, DHOP_EO, DHOP, GRID_LINE_COUNT };
static const char *const GRID_LINES[GRID_LINE_COUNT] = {
    [FULL] = "Average mflops/s per call per node (full)",
    [DHOP_EO] = "Deo mflop/s per node",
    [DHOP] = "mflop/s per node =",
};

typedef struct {
    guint count[GRID_LINE_COUNT];
    double mflops[GRID_LINE_COUNT][2]; /* of the first two */
} GridLines;

static void read_grid_line(const char *line, GridLines *found)
{
    for (int kind = 0; kind < GRID_LINE_COUNT; kind++) {
        const char *at = strstr(line, GRID_LINES[kind]);
        if (!at)
            continue;
        at += strlen(GRID_LINES[kind]);
        if (found->count[kind] < 2)
            found->mflops[kind][found->count[kind]] = units_parse_number(at + strspn(at, " \t:="));
        found->count[kind]++;
        return;
    }
}

static bool take_grid(const char *path, const GridLines *found, double *metrics, GArray *notes,
                      GError **error)
{
    bool is_old = found->count[FULL] > 0;
    if (is_old && found->count[FULL] != 2)
        return error_fail(error, "%s is ill-formed: it should have 2 lines with '%s', and has %u",
                          path, GRID_LINES[FULL], found->count[FULL]);
    if (!is_old && !(found->count[DHOP] && found->count[DHOP_EO]))
        return error_fail(error,
                          "%s is ill-formed: it has no line with '%s'; for a program other than "
                          "Grid, give --metric",
                          path, GRID_LINES[found->count[DHOP] ? DHOP_EO : DHOP]);
    if (!is_old && found->count[DHOP] + found->count[DHOP_EO] > 2)
        study_notes_add(notes, "%s has several passes of the benchmark; the first is used", path);
    metrics[0] = found->mflops[is_old ? FULL : DHOP][0] / MFLOP_PER_TFLOP;
    metrics[1] = (is_old ? found->mflops[FULL][1] : found->mflops[DHOP_EO][0]) / MFLOP_PER_TFLOP;
    return true;
}

bool program_log_read(const char *path, const StudyRequest *request, double *metrics,
                      bool *is_new_format, GArray *notes, GError **error)
{
    g_autoptr(CsvReader) reader = csv_reader_open(path, error);
    if (!reader)
        return false;
    bool is_grid = request->metrics.source == METRICS_OF_GRID;
    GridLines found = {0};
    GError *failure = NULL;
    user_metrics_forget(request->patterns);
    for (CsvLine line; csv_reader_next(reader, &line, &failure);) {
        g_autofree char *text = g_utf8_make_valid(line.text.at, (gssize)line.text.length);
        if (is_grid)
            read_grid_line(text, &found);
        else
            user_metrics_read(request->patterns, &(Lines){text, strlen(text), false});
    }
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    *is_new_format = found.count[FULL] == 0;
    if (is_grid && !take_grid(path, &found, metrics, notes, error))
        return false;
    for (size_t i = 0; i < request->metrics.count; i++) {
        if (!is_grid)
            metrics[i] = ((const UserMetric *)request->patterns->all->pdata[i])->value;
        if (!is_above(metrics[i], 0))
            return error_fail(error, "%s is ill-formed: it gives no number above zero for %s", path,
                              request->metrics.names[i]);
    }
    return true;
}
