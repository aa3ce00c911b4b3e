#include "script/trace.h"

#include "tabular/table_reader.h"

enum { MAX_ROWS = 1000000, MAX_SLICES = 10000 };
enum { CLOCK, RUN, TIME, POWER, FIRST_FLOW, COLUMN_COUNT = FIRST_FLOW + CURVE_FLOWS };

static const TableField COLUMNS[COLUMN_COUNT] = {
    [CLOCK] = {"clock_mhz", CELL_WHOLE},
    [RUN] = {"run", CELL_WHOLE, true},
    [TIME] = {"time_s", CELL_NUMBER},
    [POWER] = {"power_w", CELL_NUMBER},
    [FIRST_FLOW + FLOW_ENGINE] = {"gpu_util_pct", CELL_NUMBER},
    [FIRST_FLOW + FLOW_SM] = {"sm_active_pct", CELL_NUMBER, true},
    [FIRST_FLOW + FLOW_TENSOR] = {"tensor_pct", CELL_NUMBER, true},
    [FIRST_FLOW + FLOW_FP64] = {"fp64_pct", CELL_NUMBER, true},
    [FIRST_FLOW + FLOW_FP32] = {"fp32_pct", CELL_NUMBER, true},
    [FIRST_FLOW + FLOW_FP16] = {"fp16_pct", CELL_NUMBER, true},
    [FIRST_FLOW + FLOW_INTEGER] = {"integer_pct", CELL_NUMBER, true},
    [FIRST_FLOW + FLOW_DRAM] = {"dram_active_pct", CELL_NUMBER, true},
    [FIRST_FLOW + FLOW_MEMORY] = {"mem_util_pct", CELL_NUMBER, true},
};

/* The rows of one run at one clock. */
typedef struct {
    double clock_mhz, run;
    guint first, count;
} Pass;

static bool read_row(TableReader *table, double *row, GError **error)
{
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        Slice unit;
        row[i] = 0;
        if (table_reader_heading(table, i) && !table_reader_number(table, i, &row[i], &unit, error))
            return false;
        if (i >= FIRST_FLOW && !(row[i] >= 0 && row[i] <= 100))
            return table_reader_fail(table, error, "%s must be from 0 to 100", COLUMNS[i].names);
        double least = i == RUN ? 0 : 1e-6;
        if (i < FIRST_FLOW && !(row[i] >= least && row[i] <= 1e6))
            return table_reader_fail(table, error, "%s must be from %g to a million",
                                     COLUMNS[i].names, least);
    }
    return true;
}

static bool read_rows(const char *path, GArray *points, GArray *passes, GError **error)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_utc();
    g_autoptr(TableReader) table =
        table_reader_open(path, NULL, COLUMNS, COLUMN_COUNT, &(TableHints){.zone = zone}, error);
    if (!table)
        return false;
    GError *failure = NULL;
    Pass *pass = NULL;
    double row[COLUMN_COUNT] = {0};
    while (table_reader_next(table, &failure) && read_row(table, row, &failure)) {
        if (points->len == MAX_ROWS)
            return table_reader_fail(table, error, "a trace has at most %d rows", MAX_ROWS);
        if (!pass || pass->clock_mhz != row[CLOCK] || pass->run != row[RUN]) {
            g_array_append_val(passes, ((Pass){row[CLOCK], row[RUN], points->len, 0}));
            pass = &g_array_index(passes, Pass, passes->len - 1);
        }
        CurvePoint point = {.setting = row[CLOCK], .time_s = row[TIME], .power_w = row[POWER]};
        for (Flow flow = 0; flow < CURVE_FLOWS; flow++)
            point.flow[flow] = (float)row[FIRST_FLOW + flow];
        g_array_append_val(points, point);
        pass->count++;
    }
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

static int by_clock_and_run(const void *a, const void *b)
{
    const Pass *left = a, *right = b;
    double order = left->clock_mhz - right->clock_mhz;
    if (order == 0)
        order = left->run - right->run;
    return (order > 0) - (order < 0);
}

/* The number of runs, or 0 unless each clock has the same ones, each once. */
static unsigned count_runs(const Pass *passes, guint count)
{
    if (count == 0)
        return 0;
    guint runs = 1;
    while (runs < count && passes[runs].clock_mhz == passes[0].clock_mhz)
        runs++;
    for (guint i = 1; i < count; i++)
        if (by_clock_and_run(&passes[i - 1], &passes[i]) == 0 ||
            passes[i].run != passes[i % runs].run ||
            passes[i].clock_mhz != passes[i - i % runs].clock_mhz)
            return 0;
    return count % runs == 0 ? runs : 0;
}

/* The time and the mean of the rows from `from` to `to`, which may lie inside a row. */
static CurvePoint cut(const CurvePoint *rows, double from, double to)
{
    CurvePoint slice = {.setting = rows->setting};
    for (guint i = (guint)from; i < to; i++) {
        double time_s = rows[i].time_s * (fmin(to, i + 1) - fmax(from, i));
        slice.time_s += time_s;
        double weight = time_s / slice.time_s;
        slice.power_w += weight * (rows[i].power_w - slice.power_w);
        for (Flow flow = 0; flow < CURVE_FLOWS; flow++)
            slice.flow[flow] += (float)(weight * (rows[i].flow[flow] - slice.flow[flow]));
    }
    return slice;
}

static void add_pass(Trace *trace, unsigned run, const CurvePoint *rows, double count)
{
    for (unsigned i = 0; i < trace->slices; i++) {
        Load *load = &trace->loads[run * trace->slices + i];
        load->demand = load->power_scale = 1;
        load->curve.knob = CURVE_CLOCK;
        load->curve.has_flows = true;
        load->curve.points[load->curve.count++] =
            cut(rows, count * i / trace->slices, count * (i + 1) / trace->slices);
    }
}

Trace *trace_read(const char *path, GError **error)
{
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(CurvePoint));
    g_autoptr(GArray) sorted = g_array_new(FALSE, FALSE, sizeof(Pass));
    if (!read_rows(path, points, sorted, error))
        return NULL;
    g_array_sort(sorted, by_clock_and_run);
    const Pass *passes = (const Pass *)(void *)sorted->data;
    unsigned runs = count_runs(passes, sorted->len), clocks = runs ? sorted->len / runs : 0;
    if (clocks < 2 || clocks > MAX_CURVE_POINTS) {
        error_set(error, ERROR_USAGE,
                  "%s: a trace needs 2 to %d clocks with the same runs at each, and the rows of a "
                  "run together",
                  path, MAX_CURVE_POINTS);
        return NULL;
    }
    unsigned slices = passes[sorted->len - 1].count;
    if ((double)slices * runs > MAX_SLICES) {
        error_set(error, ERROR_USAGE, "%s: a trace has at most %d rows at its top clock", path,
                  MAX_SLICES);
        return NULL;
    }
    Trace *trace = g_malloc0(sizeof *trace + sizeof(Load) * runs * slices);
    trace->runs = runs;
    trace->slices = slices;
    for (guint i = 0; i < sorted->len; i++)
        add_pass(trace, i % runs, &g_array_index(points, CurvePoint, passes[i].first),
                 passes[i].count);
    for (unsigned i = 0; i < runs * slices; i++)
        trace->slice_s += trace->loads[i].curve.points[clocks - 1].time_s / (runs * slices);
    return trace;
}
