#include "commands/collect/nsys_export.h"

#include "commands/collect/kernel_times.h"
#include "tabular/database.h"

#include <math.h>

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
    return query && (sqlite3_step(query) == SQLITE_ROW || database_fail(database, error));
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
