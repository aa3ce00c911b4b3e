/* Nsight Systems. The kernels come from its SQLite export; copies are not counted. */
#include "commands/collect/profiler.h"
#include "commands/collect/subprocess.h"
#include "tabular/database.h"

#include <math.h>
#include <string.h>

#define KERNELS "CUPTI_ACTIVITY_KIND_KERNEL"

typedef struct {
    gint64 name_id; /* first, since it is the key */
    double launches, nano_sec;
} Sum;

/* An aggregate of our own reads the table once, where GROUP BY would sort it first. */
static void add_launch(sqlite3_context *context, G_GNUC_UNUSED int count, sqlite3_value **values)
{
    GHashTable *sums = sqlite3_user_data(context);
    gint64 name_id = sqlite3_value_int64(values[0]);
    bool is_number = sqlite3_value_type(values[1]) == SQLITE_INTEGER;
    gint64 nano_sec = sqlite3_value_int64(values[1]);
    if (!is_number || nano_sec < 0) {
        sqlite3_result_error(context, "a kernel has no end, or ends before it starts", -1);
        return;
    }
    Sum *sum = g_hash_table_lookup(sums, &name_id);
    if (!sum) {
        sum = g_new0(Sum, 1);
        sum->name_id = name_id;
        g_hash_table_add(sums, sum);
    }
    sum->launches++;
    sum->nano_sec += (double)nano_sec;
}

static void end_launches(G_GNUC_UNUSED sqlite3_context *context)
{
}

static bool sum_by_name_id(Database *database, GHashTable *sums, GError **error)
{
    g_autoptr(sqlite3_stmt) tables =
        database_select(database, "max(name = '" KERNELS "')", "sqlite_master", error);
    if (!tables)
        return false;
    if (sqlite3_step(tables) != SQLITE_ROW)
        return database_fail(database, error);
    /* nsys makes only the tables for which it has rows. */
    if (!sqlite3_column_int(tables, 0))
        return true;
    sqlite3_create_function(database->db, "add_launch", 2, SQLITE_UTF8, sums, NULL, add_launch,
                            end_launches);
    g_autoptr(sqlite3_stmt) query =
        database_select(database, "add_launch(demangledName, [end] - start)", KERNELS, error);
    if (!query)
        return false;
    if (sqlite3_step(query) != SQLITE_ROW)
        return database_fail(database, error);
    return true;
}

static bool name_sums(Database *database, GHashTable *sums, GHashTable *tally, GError **error)
{
    g_autoptr(sqlite3_stmt) query = NULL;
    if (sqlite3_prepare_v2(database->db, "SELECT value FROM StringIds WHERE id = ?", -1, &query,
                           NULL) != SQLITE_OK)
        return database_fail(database, error);
    GHashTableIter next;
    g_hash_table_iter_init(&next, sums);
    for (Sum *sum; g_hash_table_iter_next(&next, (void **)&sum, NULL); sqlite3_reset(query)) {
        sqlite3_bind_int64(query, 1, sum->name_id);
        int step = sqlite3_step(query);
        if (step != SQLITE_ROW && step != SQLITE_DONE)
            return database_fail(database, error);
        const char *name = step == SQLITE_ROW ? (const char *)sqlite3_column_text(query, 0) : NULL;
        kernel_tally_add(tally, name ?: "(unnamed)", sum->launches, sum->nano_sec);
    }
    return true;
}

KernelTimes *nsys_export_read(const char *path, GError **error)
{
    g_autoptr(GHashTable) sums = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GHashTable) tally = kernel_tally_new();
    g_autoptr(Database) database = database_open(path, error);
    if (!database || !sum_by_name_id(database, sums, error))
        return NULL;
    if (g_hash_table_size(sums) == 0) {
        error_set(error, ERROR_FAILED,
                  "%s: nsys recorded no kernel; check that the command runs one on this GPU, and "
                  "that nsys is not older than the driver",
                  path);
        return NULL;
    }
    return name_sums(database, sums, tally, error) ? kernel_times_from(tally, NAN) : NULL;
}

#define REPORT "profile"

static char **command_line(const char *folder, char *const *command)
{
    g_auto(GStrv) parts = g_strsplit(folder, "%", -1);
    g_autofree char *escaped = g_strjoinv("%%", parts);
    g_autofree char *output = g_strconcat("--output=", escaped, "/" REPORT, NULL);
    /* Version 2026.1 expands '%' a second time for the export, which then lands in the temporary
     * folder. `nsys export` expands nothing, so the work is left to it. */
    const char *export = strchr(folder, '%') ? "--export=none" : "--export=sqlite";
    return profiler_command_line((const char *[]){"nsys", "profile", "--trace=cuda",
                                                  "--sample=none", "--cpuctxsw=none",
                                                  "--cuda-graph-trace=node", export, output, NULL},
                                 command);
}

static bool make_export(const char *folder, const char *export, GError **error)
{
    g_autofree char *report = g_build_filename(folder, REPORT ".nsys-rep", NULL);
    if (!g_file_test(report, G_FILE_TEST_EXISTS)) {
        g_autofree char *output = profiler_find_output(folder, SUBPROCESS_LOG, "Failed to create");
        return error_fail(error, "nsys left no report in %s: %s", folder,
                          output ?: "see " SUBPROCESS_LOG " there");
    }
    g_autofree char *output = g_strconcat("--output=", export, NULL);
    g_autofree char *out = profiler_run(
        (const char *[]){"nsys", "export", "--type=sqlite", output, report, NULL}, error);
    return out != NULL;
}

static KernelTimes *read_folder(const char *folder, GError **error)
{
    g_autofree char *export = g_build_filename(folder, REPORT ".sqlite", NULL);
    if (!g_file_test(export, G_FILE_TEST_EXISTS) && !make_export(folder, export, error))
        return NULL;
    return nsys_export_read(export, error);
}

static char *explain(const char *folder)
{
    g_autofree char *option =
        profiler_find_output(folder, SUBPROCESS_LOG, "unrecognised option '--cuda-graph-trace");
    if (option)
        return g_strdup("this nsys cannot trace the kernels inside CUDA graphs; install Nsight "
                        "Systems 2023.1 or later");
    g_autofree char *missing = profiler_find_output(
        folder, SUBPROCESS_LOG, "not found in current directory or standard search paths");
    return missing ? g_strdup("nsys did not find the program; check the case's command") : NULL;
}

static void examine(GPtrArray *findings, G_GNUC_UNUSED const char *sysroot, bool needed)
{
    profiler_examine(findings, "nsys", "Nsight Systems", needed);
}

const Profiler NSYS_PROFILER = {
    "nsys", (char *[]){NULL}, command_line, read_folder, explain, examine,
};
