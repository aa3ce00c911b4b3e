#include "store/campaign_store.h"

#include "store/sql.h"

#include <stdlib.h>

static const char *const TABLES[] = {
    [TABLE_PROFILES] = "profiles",       [TABLE_TRACES] = "traces",
    [TABLE_SIMULATIONS] = "simulations", [TABLE_LEFTOVERS] = "leftovers",
    [TABLE_CAMPAIGNS] = "campaigns",
};

static void bind_value(Query *query, int place, const json_t *value)
{
    if (json_is_string(value))
        sqlite3_bind_text(query, place, json_string_value(value), -1, SQLITE_TRANSIENT);
    else if (json_is_number(value))
        sqlite3_bind_double(query, place, json_number_value(value));
    else if (!json_is_null(value))
        sqlite3_bind_text(query, place, json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY), -1,
                          free);
}

static void bind_members(Query *query, int *place, json_t *object)
{
    for (void *at = json_object_iter(object); query && at; at = json_object_iter_next(object, at))
        bind_value(query, ++*place, json_object_iter_value(at));
}

static void append_columns(GString *sql, json_t *object, const char *after, const char *between)
{
    const char *before = "";
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        g_string_append_printf(sql, "%s\"%s\"%s", before, json_object_iter_key(at), after);
        before = between;
    }
}

static void append_filter(Store *store, GString *sql, json_t *filter)
{
    /* json_pack gives NULL for text that is not UTF-8, which must not come to mean "all". */
    if (!filter && !store->failure)
        error_set(&store->failure, ERROR_FAILED, "%s: a name is not UTF-8 text", store->path);
    g_string_append(sql, json_object_size(filter) ? " WHERE " : "");
    append_columns(sql, filter, " IS ?", " AND ");
}

static Query *prepare(Store *store, const GString *sql, json_t *first, json_t *second)
{
    Query *query = sql_query(store, sql->str, "");
    int place = 0;
    bind_members(query, &place, first);
    bind_members(query, &place, second);
    return query;
}

static bool execute(Store *store, const GString *sql, json_t *first, json_t *second, GError **error)
{
    transaction_write(store);
    Query *query = prepare(store, sql, first, second);
    sql_next(store, query);
    sqlite3_finalize(query);
    return sql_end(store, error);
}

bool campaign_store_put(Store *store, CampaignTable table, json_t *row, GError **error)
{
    g_autoptr(GString) sql = g_string_new("");
    g_string_printf(sql, "INSERT OR REPLACE INTO %s (", TABLES[table]);
    append_columns(sql, row, "", ", ");
    for (size_t i = 0; i < json_object_size(row); i++)
        g_string_append(sql, i ? ", ?" : ") VALUES (?");
    return execute(store, g_string_append(sql, ")"), row, NULL, error);
}

static json_t *column_value(Query *query, int column)
{
    if (sqlite3_column_type(query, column) != SQLITE_TEXT)
        return json_quantity(sql_real(query, column));
    if (g_strcmp0(sqlite3_column_decltype(query, column), "JSON_TEXT") == 0)
        return json_loads(sql_text(query, column), 0, NULL) ?: json_null();
    return json_string(sql_text(query, column)) ?: json_null();
}

json_t *campaign_store_find(Store *store, CampaignTable table, json_t *filter, GError **error)
{
    g_autoptr(GString) sql = g_string_new("");
    g_string_printf(sql, "SELECT * FROM %s", TABLES[table]);
    transaction_read(store);
    append_filter(store, sql, filter);
    Query *query = prepare(store, g_string_append(sql, " ORDER BY rowid"), filter, NULL);
    json_decref(filter);
    g_autoptr(json_t) rows = json_array();
    while (sql_next(store, query)) {
        json_t *row = json_object();
        for (int i = 0; i < sqlite3_column_count(query); i++)
            json_object_set_new(row, sqlite3_column_name(query, i), column_value(query, i));
        json_array_append_new(rows, row);
    }
    sqlite3_finalize(query);
    return sql_end(store, error) ? g_steal_pointer(&rows) : NULL;
}

bool campaign_store_update(Store *store, CampaignTable table, json_t *filter, json_t *changes,
                           GError **error)
{
    g_autoptr(GString) sql = g_string_new("");
    g_string_printf(sql, "UPDATE %s SET ", TABLES[table]);
    append_columns(sql, changes, " = ?", ", ");
    append_filter(store, sql, filter);
    bool done = execute(store, sql, changes, filter, error);
    json_decref(filter);
    json_decref(changes);
    return done;
}

bool campaign_store_remove(Store *store, CampaignTable table, json_t *filter, GError **error)
{
    g_autoptr(GString) sql = g_string_new("");
    g_string_printf(sql, "DELETE FROM %s", TABLES[table]);
    append_filter(store, sql, filter);
    bool done = execute(store, sql, filter, NULL, error);
    json_decref(filter);
    return done;
}
