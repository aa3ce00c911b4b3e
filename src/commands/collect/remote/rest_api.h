/* The HTTP API of mnt-backend, whose replies are {"msg": ..., "data": RECORD}. */
#pragma once

#include "commands/collect/remote/http.h"
#include "render/json.h"

typedef struct RestApi RestApi;

/* It borrows all three. */
RestApi *rest_api_new(const Url *url, const char *token, const ConnectionSettings *connection);
void rest_api_free(RestApi *backend);
const char *rest_api_name(const RestApi *backend);

/* Proves that it is healthy and takes the token. */
bool rest_api_check(RestApi *backend, GError **error);

/* `route` is such as "trace". These give the record, or JSON's null if there is none. */
json_t *rest_api_search(RestApi *backend, const char *route, const json_t *key, GError **error);
json_t *rest_api_get(RestApi *backend, const char *route, const char *id, GError **error);

/* Adds the record unless its key is found, and gives the one that is there then. After a lost reply
 * it searches again, so that it adds no second one. */
json_t *rest_api_add(RestApi *backend, const char *route, const json_t *key, json_t *record,
                     GError **error);

bool rest_api_replace(RestApi *backend, const char *route, const char *id, json_t *record,
                      GError **error);
