/* Other people's SQLite files, which are only read. Nothing is written to them or beside them. */
#pragma once

#include "base/error.h"

#include <sqlite3.h>

typedef struct {
    char *path;
    sqlite3 *db;
} Database;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

/* Whether it is a regular file that begins as SQLite's do. */
bool database_is_at(const char *path);

Database *database_open(const char *path, GError **error);
void database_free(Database *database);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Database, database_free)

/* Selects the expressions in `what` from a table or view, whatever characters its name has. A NULL
 * `table` stands for the only one. */
sqlite3_stmt *database_select(Database *database, const char *what, const char *table,
                              GError **error);

/* Reports the connection's last failure, and returns false. */
bool database_fail(const Database *database, GError **error);
