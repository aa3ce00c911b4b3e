/* The tables of a store, their version, and beginning a transaction on them. For this folder alone.
 */
#pragma once

#include "store/sql.h"

/* Refuses a file that is not ours, or is newer. */
bool schema_check(const char *path, gint64 application_id, gint64 version, GError **error);

/* The tables that version 2 added, and the step to that version inside the caller's transaction. */
extern const char SCHEMA_TUNE_TABLES[];
void migrate_from_1(Store *store);

/* The rows of those tables for one experiment. Text is kept in `chunk`; NULL if there are none. */
void store_insert_tune(Store *store, gint64 id, const TuneRecord *tune);
TuneRecord *store_select_tune(Store *store, gint64 id, GStringChunk *chunk);

/* Each transaction begins with one of these two, and ends with sql_end. Each checks the schema
 * anew, since a sweep keeps its store open for hours. */

/* Sees every committed run, whatever a killed writer left behind, and changes nothing. */
void transaction_read(Store *store);

/* Waits for other writers first, so that it cannot be refused halfway. A store of an earlier
 * version is migrated in the same transaction. */
void transaction_write(Store *store);
