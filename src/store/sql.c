#include "store/sql.h"

#include <math.h>
#include <string.h>

static const char *fix_for(int code)
{
    if (code == SQLITE_READONLY_DBMOVED)
        return "it was moved or deleted while in use";
    switch (code & 0xff) {
    case SQLITE_BUSY:
        return "another program has held it for a minute; end that program's transaction, or use "
               "another file with --store";
    case SQLITE_FULL:
    case SQLITE_IOERR:
        return "check the disk's free space and your quota, or use another disk with --store; "
               "the runs that were stored before are safe";
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        return "both the file and its folder must be writable; name another with --store";
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return "restore it from a backup, or salvage it with .recover in the sqlite3 shell";
    default:
        return "if its tables were changed by hand, name another file with --store";
    }
}

static void check(Store *store, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE || store->failure)
        return;
    store->failure_code = code;
    /* SQLite calls an exhausted quota a "disk I/O error". */
    int cause = (code & 0xff) == SQLITE_IOERR ? sqlite3_system_errno(store->db) : 0;
    error_set(&store->failure, ERROR_FAILED, "%s: %s: %s", store->path,
              cause ? g_strerror(cause) : sqlite3_errmsg(store->db), fix_for(code));
}

void sql_connect(Store *store, const char *file, int flags)
{
    /* SQLite gives a meaning of its own to names such as ":memory:" and "file:x". */
    g_autofree char *name = file ? g_strconcat(*file == '/' ? "" : "./", file, NULL) : NULL;
    sqlite3_close(store->db);
    check(store,
          sqlite3_open_v2(name ?: ":memory:", &store->db, flags | SQLITE_OPEN_NOMUTEX, NULL));
    sqlite3_extended_result_codes(store->db, true);
    sqlite3_busy_timeout(store->db, SQL_BUSY_TIMEOUT_S * 1000);
}

void sql_copy_to_memory(Store *store)
{
    sqlite3 *file = g_steal_pointer(&store->db);
    sql_connect(store, NULL, SQLITE_OPEN_READWRITE);
    sqlite3_backup *backup = sqlite3_backup_init(store->db, "main", file, "main");
    int copied = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(store->db);
    sqlite3_backup_finish(backup);
    check(store, copied);
    sqlite3_close(file);
}

/* Escapes bytes that are not UTF-8, since one of them fails a whole query in Python's sqlite3.
 * Unlike replacement characters, escapes keep different names different. */
static int bind_text(Query *query, int place, const char *text)
{
    if (!text)
        return sqlite3_bind_null(query, place);
    GString *valid = g_string_new(NULL);
    for (const char *bad; !g_utf8_validate(text, -1, &bad); text = bad + 1) {
        g_string_append_len(valid, text, bad - text);
        g_string_append_printf(valid, "\\x%02x", (guchar)*bad);
    }
    g_string_append(valid, text);
    return sqlite3_bind_text(query, place, g_string_free(valid, FALSE), -1, g_free);
}

static int bind_real(Query *query, int place, double value)
{
    return isfinite(value) ? sqlite3_bind_double(query, place, value)
                           : sqlite3_bind_null(query, place);
}

static Query *prepare(Store *store, const char *sql, const char *types, va_list values)
{
    Query *query = NULL;
    if (!store->failure)
        check(store, sqlite3_prepare_v2(store->db, sql, -1, &query, NULL));
    for (int place = 1; query && *types; types++, place++) {
        if (*types == 't')
            check(store, bind_text(query, place, va_arg(values, const char *)));
        else if (*types == 'r')
            check(store, bind_real(query, place, va_arg(values, double)));
        else if (*types == 'u')
            check(store, sqlite3_bind_int64(query, place, (gint64)va_arg(values, unsigned)));
        else
            check(store, sqlite3_bind_int64(query, place, va_arg(values, gint64)));
    }
    return query;
}

Query *sql_query(Store *store, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    Query *query = prepare(store, sql, types, values);
    va_end(values);
    return query;
}

bool sql_next(Store *store, Query *query)
{
    if (store->failure)
        return false;
    int code = sqlite3_step(query);
    check(store, code);
    return code == SQLITE_ROW;
}

gint64 sql_run(Store *store, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    g_autoptr(Query) query = prepare(store, sql, types, values);
    va_end(values);
    return sql_next(store, query) ? sqlite3_column_int64(query, 0) : 0;
}

void sql_script(Store *store, const char *sql)
{
    if (!store->failure)
        check(store, sqlite3_exec(store->db, sql, NULL, NULL, NULL));
}

bool sql_end(Store *store, GError **error)
{
    if (!store->failure && !sqlite3_get_autocommit(store->db))
        sql_script(store, "COMMIT");
    if (!store->failure)
        return true;
    if (store->db)
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    store->failure_code = SQLITE_OK;
    g_propagate_error(error, g_steal_pointer(&store->failure));
    return false;
}

double sql_real(Query *query, int column)
{
    sqlite3_value *value = sqlite3_column_value(query, column);
    int type = sqlite3_value_type(value);
    return type == SQLITE_FLOAT || type == SQLITE_INTEGER ? sqlite3_value_double(value) : NAN;
}

const char *sql_text(Query *query, int column)
{
    return (const char *)sqlite3_column_text(query, column);
}

const char *sql_kept_text(Query *query, int column, GStringChunk *chunk)
{
    const char *text = sql_text(query, column);
    if (!text)
        return NULL;
    g_autofree char *mended = g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
    return g_string_chunk_insert_const(chunk, mended ?: text);
}
