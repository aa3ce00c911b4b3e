/* The HTTP API of mnt-backend, whose replies are {"msg": ..., "data": RECORD}. */
#pragma once

#include "commands/collect/remote/http.h"
#include "render/json.h"

typedef struct Backend Backend;

/* It borrows all three. */
Backend *backend_new(const Url *url, const char *token, const Link *link);
void backend_free(Backend *backend);
const char *backend_name(const Backend *backend);

/* Proves that it is healthy and takes the token. */
bool backend_check(Backend *backend, GError **error);

/* `route` is such as "trace". These give the record, or JSON's null if there is none. */
json_t *backend_search(Backend *backend, const char *route, const json_t *key, GError **error);
json_t *backend_get(Backend *backend, const char *route, const char *id, GError **error);

/* Adds the record unless its key is found, and gives the one that is there then. After a lost reply
 * it searches again, so that it adds no second one. */
json_t *backend_add(Backend *backend, const char *route, const json_t *key, json_t *record,
                    GError **error);

bool backend_replace(Backend *backend, const char *route, const char *id, json_t *record,
                     GError **error);
