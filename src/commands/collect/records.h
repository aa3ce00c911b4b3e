/* The records of the shared database: through the backend if one is named, else in MongoDB. A key
 * is the members that tell a record from the others of its kind. */
#pragma once

#include "commands/collect/shared.h"

typedef enum {
    RECORD_ENVIRONMENT,
    RECORD_EXPERIMENT,
    RECORD_PROFILE,
    RECORD_TRACE,
    RECORD_SIMULATION,
} RecordKind;

const char *records_collection(RecordKind kind);

/* "MongoDB at host:27017" */
const char *records_place(const Shared *shared);

/* The keys of a row's environment, and of its profile or trace. */
json_t *records_environment_key(const json_t *row);
json_t *records_case_key(const char *env_id, const json_t *row);

/* These give the record, or JSON's null if there is none. The backend can get only traces. */
json_t *records_find(Shared *shared, RecordKind kind, json_t *key, GError **error);
json_t *records_get(Shared *shared, RecordKind kind, const char *id, GError **error);

/* Gives the record of `key` these `fields`, making it if need be, and gives its id. The backend
 * cannot change an experiment. */
char *records_save(Shared *shared, RecordKind kind, json_t *key, json_t *fields, GError **error);
