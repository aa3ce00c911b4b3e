/* What a request to delete covers. Making the plan changes nothing. */
#pragma once

#include "commands/collect/purge.h"

typedef enum { PURGE_PROFILES, PURGE_TRACES, PURGE_SIMULATIONS, PURGE_KINDS } PurgeKind;

/* All but `versions` are JSON arrays. */
typedef struct {
    json_t *rows[PURGE_KINDS];    /* of the store */
    json_t *records[PURGE_KINDS]; /* of MongoDB, with ROW_CASE_KEYS added */
    json_t *environments;         /* that go, since nothing of them is to stay */
    json_t *versions; /* an object, whose keys are the CUDA versions that the machine has */
    json_t *folders;  /* in S3: {"s3_path", "objects", "bytes", "kept": the reason or null} */
} PurgePlan;

PurgePlan *purge_plan_new(const PurgeRequest *request, Shared *shared, const Workplace *workplace,
                          GError **error);
void purge_plan_free(PurgePlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PurgePlan, purge_plan_free)

bool purge_plan_is_empty(const PurgePlan *plan);

/* The filter {key: {"$in": the ids of `records`}}. */
json_t *purge_plan_among(const char *key, const json_t *records);

/* For a message: 'a', 'b'. NULL if it has none. */
char *purge_plan_quote_keys(json_t *object);
