#include "tabular/database.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { HEAD_SIZE = 20, WRITE_VERSION_AT = 18, WRITE_AHEAD = 2, BUSY_TIMEOUT_MS = 10000 };

static bool read_head(const char *path, char head[HEAD_SIZE])
{
    /* Looking into a pipe would use up its first bytes. */
    int fd = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    bool is_whole = read(fd, head, HEAD_SIZE) == HEAD_SIZE;
    close(fd);
    return is_whole && strncmp(head, "SQLite format 3", HEAD_SIZE) == 0;
}

bool database_is_at(const char *path)
{
    return read_head(path, (char[HEAD_SIZE]){0});
}

static bool has_sibling(const char *path, const char *suffix)
{
    g_autofree char *sibling = g_strconcat(path, suffix, NULL);
    return g_file_test(sibling, G_FILE_TEST_EXISTS);
}

Database *database_open(const char *path, GError **error)
{
    g_autofree char *real = realpath(path, NULL);
    if (!real) {
        error_set_errno(error, "cannot open %s", path);
        return NULL;
    }
    /* Even a reader creates the two files of a write-ahead log. Unless a writer has made both,
     * nobody is writing: so the log is ignored if absent, and else indexed in private memory. */
    char head[HEAD_SIZE];
    bool is_logged = read_head(real, head) && head[WRITE_VERSION_AT] == WRITE_AHEAD;
    bool lacks_log = is_logged && !has_sibling(real, "-wal");
    bool lacks_index = is_logged && !lacks_log && !has_sibling(real, "-shm");
    g_autofree char *escaped = g_uri_escape_string(real, "/", FALSE);
    g_autofree char *uri = g_strconcat("file://", escaped, lacks_log ? "?immutable=1" : "", NULL);

    g_autoptr(Database) database = g_new0(Database, 1);
    database->path = g_strdup(path);
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(uri, &database->db, flags, lacks_index ? "unix-none" : NULL) != SQLITE_OK) {
        database_fail(database, error);
        return NULL;
    }
    sqlite3_busy_timeout(database->db, BUSY_TIMEOUT_MS);
    sqlite3_db_config(database->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (lacks_index)
        sqlite3_exec(database->db, "PRAGMA locking_mode = EXCLUSIVE", NULL, NULL, NULL);
    /* Tables are read once from end to end, so a cache would only take memory. */
    sqlite3_exec(database->db, "PRAGMA cache_size = 16", NULL, NULL, NULL);
    return g_steal_pointer(&database);
}

void database_free(Database *database)
{
    sqlite3_close(database->db);
    g_free(database->path);
    g_free(database);
}

bool database_fail(const Database *database, GError **error)
{
    return error_fail(error, "cannot read %s: %s", database->path, sqlite3_errmsg(database->db));
}

/* Their names with commas between. */
static char *list_tables(Database *database, int *count, GError **error)
{
    g_autoptr(sqlite3_stmt) query = NULL;
    sqlite3_prepare_v2(database->db,
                       "SELECT count(*), group_concat(name, ', ') FROM sqlite_master"
                       " WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'",
                       -1, &query, NULL);
    if (!query || sqlite3_step(query) != SQLITE_ROW) {
        database_fail(database, error);
        return NULL;
    }
    *count = sqlite3_column_int(query, 0);
    return g_strdup((const char *)sqlite3_column_text(query, 1) ?: "none");
}

static char *only_table(Database *database, GError **error)
{
    int count = 0;
    g_autofree char *names = list_tables(database, &count, error);
    if (!names || count == 1)
        return g_steal_pointer(&names);
    error_set(error, ERROR_FAILED, "%s: name the table to read; it has %.200s", database->path,
              names);
    return NULL;
}

static void fail_to_select(Database *database, GError **error)
{
    g_autofree char *cause = g_strdup(sqlite3_errmsg(database->db));
    int count = 0;
    g_autofree char *names =
        g_str_has_prefix(cause, "no such table") ? list_tables(database, &count, NULL) : NULL;
    error_set(error, ERROR_FAILED, "cannot read %s: %s%s%.200s", database->path, cause,
              names ? "; it has " : "", names ?: "");
}

sqlite3_stmt *database_select(Database *database, const char *what, const char *table,
                              GError **error)
{
    g_autofree char *name = table ? g_strdup(table) : only_table(database, error);
    if (!name)
        return NULL;
    char *sql = sqlite3_mprintf("SELECT %s FROM \"%w\"", what, name);
    sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(database->db, sql, -1, &query, NULL) != SQLITE_OK)
        fail_to_select(database, error);
    sqlite3_free(sql);
    return query;
}
