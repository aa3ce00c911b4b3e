/* Results as users get them: an object with the arrays "profiles", "traces" and "simulations". */
#pragma once

#include "store/campaign_store.h"

/* All that the store has. */
json_t *results_read(Store *store, GError **error);

/* Adds what follows from the rows: spreads, and for a simulation the measured cycles of its case
 * and the error. Takes away what is only for resuming and uploading. */
bool results_complete(json_t *results, Store *store, GError **error);
