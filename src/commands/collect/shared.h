/* The services that a secrets file names: S3, and the database. Its records go through the backend
 * if one is named, else straight to MongoDB. A key is the members that tell a record from the
 * others of its kind. */
#pragma once

#include "base/error.h"
#include "commands/collect/remote/rest_api.h"
#include "commands/collect/secrets.h"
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

/* A service that the secrets file does not name is NULL. */
struct Shared {
    Secrets *secrets;
    RestApi *backend;
    Mongo *mongo;
    S3 *s3;
};

/* An error if there is no bucket. */
bool shared_need_s3(const Shared *shared, GError **error);

typedef enum {
    RECORD_ENVIRONMENT,
    RECORD_EXPERIMENT,
    RECORD_PROFILE,
    RECORD_TRACE,
    RECORD_SIMULATION,
} RecordKind;

const char *records_collection(RecordKind kind);

/* The keys of a row's environment, and of its profile or trace. */
json_t *records_environment_key(const json_t *row);
json_t *records_case_key(const char *env_id, const json_t *row);

/* These give the record, or JSON's null if there is none. The backend can get only traces. */
json_t *records_find(Shared *shared, RecordKind kind, json_t *key, GError **error);
json_t *records_get(Shared *shared, RecordKind kind, const char *id, GError **error);

/* Gives the record of `key` these `fields`, making it if need be, and gives its id. The backend
 * cannot change an experiment. */
char *records_save(Shared *shared, RecordKind kind, json_t *key, json_t *fields, GError **error);
