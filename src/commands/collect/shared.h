/* The services that a secrets file names: S3, and the backend or MongoDB. */
#pragma once

#include "base/error.h"
#include "render/json.h"

#define SHARED_DEFAULT_SECRETS "etc/secrets.yaml"

typedef struct Shared Shared;

/* Reads the file, and contacts nothing. It must name somewhere for records, and with `for_traces`
 * a bucket too. */
Shared *shared_open(const char *secrets_path, bool for_traces, GError **error);
void shared_free(Shared *shared);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shared, shared_free)

/* The file's absolute path, for the column "owed_to". */
const char *shared_name(const Shared *shared);

/* The trace with this id: its "s3_path" and ROW_CASE_KEYS, of which the first three may be null,
 * and "shared_profile", the record of the case's profile or null. */
json_t *shared_find_trace(Shared *shared, const char *id, GError **error);

/* Tries each service, changing nothing, and adds it to a checklist. */
void shared_examine(Shared *shared, GPtrArray *findings);
