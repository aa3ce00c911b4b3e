/* Nsight Compute. The kernels come from what it prints with --csv: the details page or the raw one,
 * of any version, in any unit and locale, with other output around it. */
#include "base/sysfile.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/collect/profiler.h"
#include "commands/collect/subprocess.h"
#include "results/checklist.h"
#include "tabular/csv_reader.h"
#include "tabular/number_text.h"

#include <linux/capability.h>

#include <string.h>

#define NCU_TIME_METRIC "gpu__time_duration.sum"
#define NCU_CYCLES_METRIC "gpc__cycles_elapsed.max"

typedef struct {
    const char *name;
    double scale;
} Unit;

enum { MOST_KERNELS = 100000 };
enum { TIME, CYCLES, QUANTITIES };

static const struct {
    const char *names[3];
    Unit units[9];
} METRICS[QUANTITIES] = {
    [TIME] = {{NCU_TIME_METRIC, "Duration"},
              {{"ns", 1},
               {"nsecond", 1},
               {"us", 1e3},
               {"usecond", 1e3},
               {"ms", 1e6},
               {"msecond", 1e6},
               {"s", 1e9},
               {"second", 1e9}}},
    [CYCLES] = {{NCU_CYCLES_METRIC, "Elapsed Cycles"},
                {{"cycle", 1}, {"Kcycle", 1e3}, {"Mcycle", 1e6}, {"Gcycle", 1e9}}},
};

/* The ID is column 0, so 0 stands for a column that is absent. */
typedef struct {
    size_t process, kernel;
    size_t metric, unit, value;  /* the details page has a row for each metric */
    size_t quantity[QUANTITIES]; /* the raw page has a column for each, and a row of units */
    double scale[QUANTITIES];
    size_t last;
} Layout;

typedef struct {
    Layout layout;
    CsvRow row;
    char *launch, *kernel; /* of the launch whose rows are being read, or NULL */
    double value[QUANTITIES];
    GHashTable *tally;
    double cycles;
} Reading;

static size_t find_column(Reading *reading, const char *name)
{
    for (size_t i = 1; i < reading->row.count; i++)
        if (slice_is(reading->row.cell[i], name)) {
            reading->layout.last = MAX(reading->layout.last, i);
            return i;
        }
    return 0;
}

static bool take_header(Reading *reading, GError **error)
{
    Layout *layout = &reading->layout;
    *layout = (Layout){0};
    layout->process = find_column(reading, "Process ID");
    layout->kernel = find_column(reading, "Kernel Name");
    layout->metric = find_column(reading, "Metric Name");
    layout->unit = find_column(reading, "Metric Unit");
    layout->value = find_column(reading, "Metric Value");
    for (int i = 0; i < QUANTITIES; i++)
        layout->quantity[i] = find_column(reading, METRICS[i].names[0]);
    if (!layout->kernel ||
        !(layout->metric ? layout->unit && layout->value : layout->quantity[TIME]))
        return error_fail(error, "the header has no column for the kernel's name or time");
    return true;
}

static bool fail_at(Slice text, const char *fault, GError **error)
{
    g_autofree char *copy = g_strndup(text.at, MIN(text.length, 300));
    g_autofree char *shown = text_printable(copy, NULL);
    return error_fail(error, "%s '%s'", fault, shown);
}

static bool parse_unit(int quantity, Slice text, double *scale, GError **error)
{
    for (const Unit *unit = METRICS[quantity].units; unit->name; unit++)
        if (slice_equal(text, slice_of(unit->name))) {
            *scale = unit->scale;
            return true;
        }
    return fail_at(text, "unknown unit", error);
}

/* Nanoseconds and cycles are whole numbers, so the mark in "336.704" groups thousands. In a larger
 * unit such a number is ambiguous, and is refused. */
static bool parse_value(Slice text, double scale, double *value, GError **error)
{
    Number number;
    if (!number_parse(text, 0, &number) || number.unit.length > 0 || number.value < 0 ||
        number.value * scale > 0x1p64 || (number.ambiguous && scale > 1))
        return fail_at(text, "cannot read the number", error);
    *value = round(number.value * scale);
    return true;
}

static bool take_metric(Reading *reading, int quantity, GError **error)
{
    const Layout *layout = &reading->layout;
    const Slice *cell = reading->row.cell;
    size_t column = layout->metric ? layout->value : layout->quantity[quantity];
    if (!column || number_is_missing(cell[column]) ||
        (layout->metric && !slice_is_any(cell[layout->metric], METRICS[quantity].names)))
        return true;
    double scale = layout->scale[quantity];
    if (layout->metric && !parse_unit(quantity, cell[layout->unit], &scale, error))
        return false;
    if (scale <= 0)
        return error_fail(error, "the row of units is missing");
    return parse_value(cell[column], scale, &reading->value[quantity], error);
}

static bool take_units(Reading *reading, GError **error)
{
    Layout *layout = &reading->layout;
    for (int i = 0; i < QUANTITIES; i++) {
        Slice unit = reading->row.cell[layout->quantity[i]];
        if (unit.length > 0 && !parse_unit(i, unit, &layout->scale[i], error))
            return false;
    }
    return true;
}

static bool end_launch(Reading *reading, GError **error)
{
    g_autofree char *launch = g_steal_pointer(&reading->launch);
    g_autofree char *kernel = g_steal_pointer(&reading->kernel);
    if (!launch)
        return true;
    if (!known(reading->value[TIME]))
        return fail_at(slice_of(kernel), "ncu has no time for a launch of", error);
    kernel_tally_add(reading->tally, kernel, 1, reading->value[TIME]);
    reading->cycles += reading->value[CYCLES];
    if (g_hash_table_size(reading->tally) > MOST_KERNELS)
        return error_fail(error,
                          "there are more kernel names than the limit of %d; profile a shorter run",
                          MOST_KERNELS);
    return true;
}

static bool take_launch(Reading *reading, GError **error)
{
    Slice id = reading->row.cell[0], process = reading->row.cell[reading->layout.process];
    g_autofree char *launch =
        g_strdup_printf("%.*s %.*s", (int)id.length, id.at, (int)process.length, process.at);
    if (g_strcmp0(launch, reading->launch) != 0) {
        if (!end_launch(reading, error))
            return false;
        reading->launch = g_steal_pointer(&launch);
        reading->kernel = csv_text(reading->row.cell[reading->layout.kernel]);
        reading->value[TIME] = reading->value[CYCLES] = NAN;
    }
    return take_metric(reading, TIME, error) && take_metric(reading, CYCLES, error);
}

static bool take_line(Reading *reading, const CsvLine *line, GError **error)
{
    /* After an error, the launches that were profiled are incomplete. */
    if (slice_starts_with(line->text, "==ERROR=="))
        return fail_at(line->text, "ncu reports", error);
    bool is_header = slice_starts_with(line->text, "\"ID\",\"Process ID\"");
    if (!is_header && !(reading->layout.kernel && slice_starts_with(line->text, "\"")))
        return true;
    csv_split(line, ',', &reading->row);
    if (is_header)
        return end_launch(reading, error) && take_header(reading, error);
    if (reading->row.fault == CSV_OPEN_QUOTE || reading->row.count <= reading->layout.last)
        return error_fail(error, "the row is cut short; is the disk full?");
    return reading->row.cell[0].length ? take_launch(reading, error) : take_units(reading, error);
}

static bool take_lines(Reading *reading, CsvReader *reader, const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    for (CsvLine line; csv_reader_next(reader, &line, &cause);)
        if (!take_line(reading, &line, &cause))
            return error_fail(error, "%s:%" G_GUINT64_FORMAT ": %s", path, line.number,
                              cause->message);
    if (cause)
        return error_fail(error, "%s", cause->message);
    if (!end_launch(reading, &cause))
        return error_fail(error, "%s: %s", path, cause->message);
    if (g_hash_table_size(reading->tally) <= 0)
        return error_fail(
            error, "%s: ncu profiled no kernel; check that the command runs one on this GPU", path);
    return true;
}

KernelTimes *ncu_csv_read(const char *path, GError **error)
{
    g_autoptr(CsvReader) reader = csv_reader_open(path, error);
    g_autoptr(GHashTable) tally = kernel_tally_new();
    Reading reading = {.tally = tally};
    bool is_read = reader && take_lines(&reading, reader, path, error);
    g_free(reading.launch);
    g_free(reading.kernel);
    return is_read ? kernel_times_from(tally, reading.cycles) : NULL;
}

#define LOG "ncu.csv"
#define REFUSAL "the driver lets only administrators read the GPU's performance counters"
#define FIX                                                                                        \
    "'options nvidia NVreg_RestrictProfilingToAdminUsers=0' in /etc/modprobe.d/ and reboot, or "   \
    "use nsys, or run from a root login, in a container with CAP_SYS_ADMIN ('sudo gpugauge' runs " \
    "jobs as the caller)"

static char **command_line(const char *folder, char *const *command)
{
    /* ncu expands '%' in the name of a report, but not in that of its log. */
    g_autofree char *log = g_build_filename(folder, LOG, NULL);
    const char *metrics = NCU_TIME_METRIC "," NCU_CYCLES_METRIC;
    return profiler_command_line(
        (const char *[]){"ncu", "--clock-control", "none", "--target-processes", "all", "--metrics",
                         metrics, "--csv", "--print-units", "base", "--log-file", log, NULL},
        command);
}

/* Some of its messages go to the log, and some to stdout. */
static char *find_message(const char *folder, const char *text)
{
    return profiler_find_output(folder, LOG, text)
               ?: profiler_find_output(folder, SUBPROCESS_LOG, text);
}

static char *explain_refusal(const char *folder)
{
    g_autofree char *refused = find_message(folder, "ERR_NVGPUCTRPERM");
    return refused ? g_strdup("ncu reports ERR_NVGPUCTRPERM: " REFUSAL "; put " FIX) : NULL;
}

static char *explain(const char *folder)
{
    char *refusal = explain_refusal(folder);
    if (refusal)
        return refusal;
    const char *mark = "==ERROR== ";
    g_autofree char *output = profiler_find_output(folder, SUBPROCESS_LOG, mark)
                                  ?: profiler_find_output(folder, LOG, mark);
    /* The caller already reports the command's own failure. */
    if (!output || !g_str_has_prefix(output, mark) || strstr(output, "returned an error code"))
        return NULL;
    return g_strconcat("ncu reports: ", output + strlen(mark), NULL);
}

static KernelTimes *read_folder(const char *folder, GError **error)
{
    /* A script can swallow the failure of the program that was refused. */
    g_autofree char *refusal = explain_refusal(folder);
    if (refusal) {
        error_set(error, ERROR_FAILED, "%s", refusal);
        return NULL;
    }
    g_autofree char *log = g_build_filename(folder, LOG, NULL);
    return ncu_csv_read(log, error);
}

/* The hexadecimal number after `key` in a file of /proc, or 0. */
static guint64 proc_number(const char *sysroot, const char *name, const char *key)
{
    g_autofree char *text = sysfile_text("%s/proc/%s", sysroot, name);
    const char *found = text ? strstr(text, key) : NULL;
    return found ? g_ascii_strtoull(found + strlen(key), NULL, 16) : 0;
}

static void examine(GPtrArray *findings, const char *sysroot, bool needed)
{
    if (profiler_examine(findings, "ncu", "Nsight Compute", needed) &&
        proc_number(sysroot, "driver/nvidia/params", "RmProfilingAdminOnly:") &&
        !(proc_number(sysroot, "self/status", "CapEff:") >> CAP_SYS_ADMIN & 1))
        checklist_add(findings, "ncu", needed ? VERDICT_BROKEN : VERDICT_LIMITED, "Put " FIX ".",
                      REFUSAL " (RmProfilingAdminOnly)");
}

const Profiler NCU_PROFILER = {
    "ncu", (char *[]){"LC_ALL=C", NULL}, command_line, read_folder, explain, examine,
};
