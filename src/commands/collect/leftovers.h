/* Folders in S3 that may be without a record. Each is noted in the store before it can become so,
 * and no crash orphans it. */
#pragma once

#include "commands/collect/shared.h"
#include "commands/collect/workplace.h"

/* `trace` has ROW_CASE_KEYS. */
bool leftovers_note(Shared *shared, Store *store, const char *s3_path, const json_t *trace,
                    GError **error);
bool leftovers_forget(Shared *shared, Store *store, const char *s3_path, GError **error);

/* Removes those that no record names and no row is yet to be uploaded to. */
bool leftovers_sweep(Shared *shared, const Workplace *workplace, GError **error);
