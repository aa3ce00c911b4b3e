/* How this folder begins a transaction; sql_end ends it. Each checks the schema anew, since a
 * sweep keeps its store open for hours. */
#pragma once

#include "store/sql.h"

/* Sees every committed run, whatever a killed writer left behind, and changes nothing. */
void transaction_read(Store *store);

/* Waits for other writers first, so that it cannot be refused halfway. A store of an earlier
 * version is migrated in the same transaction. */
void transaction_write(Store *store);
