/* The tables of a store, and the numbers in its header that say whose they are. */
#pragma once

#include "store/sql.h"

enum {
    SCHEMA_APPLICATION_ID = 0x47504747, /* "GPGG" */
    SCHEMA_VERSION = 1,
};

/* Refuses a file that is not ours, or is newer. */
bool schema_check(const char *path, gint64 application_id, gint64 version, GError **error);

/* The same check inside a transaction. False if the database is still empty, which is no failure.
 */
bool schema_is_present(Store *store);

void schema_create(Store *store);
