#include "store/transaction.h"

#include "store/schema.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RECOVERY_TRIES = 3 };

static GBytes *read_bytes(const char *path, GError **error)
{
    char *contents;
    gsize size;
    return g_file_get_contents(path, &contents, &size, error) ? g_bytes_new_take(contents, size)
                                                              : NULL;
}

static bool write_bytes(const char *path, GBytes *bytes, GError **error)
{
    gsize size;
    const char *contents = g_bytes_get_data(bytes, &size);
    return g_file_set_contents(path, contents, (gssize)size, error);
}

/* Only a writer may roll back the journal of a killed writer. A reader has SQLite do it to a
 * private copy, which also serves where the store is someone else's. If a writer gets there first,
 * the connection stays as it is. */
static bool connect_to_recovered_copy(Store *store, GError **error)
{
    const char *path = sqlite3_db_filename(store->db, "main");
    g_autofree char *journal_path = g_strconcat(path, "-journal", NULL);
    g_autoptr(GBytes) journal = read_bytes(journal_path, NULL);
    g_autoptr(GBytes) database = read_bytes(path, error);
    g_autoptr(GBytes) journal_after = read_bytes(journal_path, NULL);
    if (!database)
        return false;
    if (!journal || !journal_after || !g_bytes_equal(journal, journal_after))
        return true;

    g_autofree char *folder = g_dir_make_tmp("gpugauge-XXXXXX", error);
    if (!folder)
        return false;
    g_autofree char *copy = g_build_filename(folder, "store", NULL);
    g_autofree char *journal_copy = g_strconcat(copy, "-journal", NULL);
    bool copied = write_bytes(copy, database, error) && write_bytes(journal_copy, journal, error);
    if (copied) {
        sql_connect(store, copy, SQLITE_OPEN_READWRITE);
        sql_script(store, "SELECT count(*) FROM sqlite_master; PRAGMA query_only = ON");
    }
    unlink(journal_copy);
    unlink(copy);
    rmdir(folder);
    return copied;
}

static void bring_up_to_date(Store *store, int version)
{
    if (version == 0)
        schema_create(store);
    if (version == 1)
        migrate_from_1(store);
}

void transaction_read(Store *store)
{
    sql_script(store, "BEGIN");
    int version = schema_version(store);
    for (int i = 0; i < RECOVERY_TRIES && store->failure_code == SQLITE_READONLY_ROLLBACK; i++) {
        sql_end(store, NULL);
        g_autoptr(GError) cause = NULL;
        if (!connect_to_recovered_copy(store, &cause))
            error_set(&store->failure, ERROR_FAILED,
                      "%s: its last writer was killed, and a copy to recover cannot be made: %s; "
                      "set TMPDIR to a folder that has room",
                      store->path, cause->message);
        sql_script(store, "BEGIN");
        version = schema_version(store);
    }
    if (store->failure || version == SCHEMA_VERSION)
        return;
    /* The file is empty or of an earlier version. A reader updates a copy of it. */
    sql_copy_to_memory(store);
    bring_up_to_date(store, version);
    sql_script(store, "PRAGMA query_only = ON");
}

void transaction_write(Store *store)
{
    sql_script(store, "BEGIN IMMEDIATE");
    bring_up_to_date(store, schema_version(store));
}
