/* The tables of a store, and the numbers in its header that say whose they are. */
#pragma once

#include "store/sql.h"

enum {
    SCHEMA_APPLICATION_ID = 0x47504747, /* "GPGG" */
    SCHEMA_VERSION = 2,
};

/* Refuses a file that is not ours, or is newer. */
bool schema_check(const char *path, gint64 application_id, gint64 version, GError **error);

/* The same check inside a transaction. Gives 0 after a failure, and for an empty database. */
int schema_version(Store *store);

void schema_create(Store *store);

/* The tables that version 2 added, and the step to that version inside the caller's transaction. */
extern const char SCHEMA_TUNE_TABLES[];
void migrate_from_1(Store *store);

/* The rows of those tables for one experiment. Text is kept in `chunk`; NULL if there are none. */
void store_insert_tune(Store *store, gint64 id, const TuneRecord *tune);
TuneRecord *store_select_tune(Store *store, gint64 id, GStringChunk *chunk);
