#include "commands/collect/remote/rest_api.h"

#include <string.h>

#define NO_ID "000000000000000000000000"

enum { MOST_REPLY_MIB = 1 }; /* as a tree, JSON takes a hundred times its size */

struct RestApi {
    Http *http;
    const char *token;
    Retry retry;
};

typedef struct {
    RestApi *backend;
    const char *method, *route, *item; /* the target is /ROUTE[/ITEM] */
    const json_t *body;
    const json_t *key; /* to search for first */
    json_t *record;
} Call;

RestApi *rest_api_new(const Url *url, const char *token, const ConnectionSettings *connection)
{
    RestApi *backend = g_new(RestApi, 1);
    *backend = (RestApi){.http = http_new("the backend", url, connection), .token = token};
    return backend;
}

void rest_api_free(RestApi *backend)
{
    http_free(backend->http);
    retry_clear(&backend->retry);
    g_free(backend);
}

const char *rest_api_name(const RestApi *backend)
{
    return http_name(backend->http);
}

/* "Not found" is data that is null, empty or all zeros. */
static json_t *record_of(const json_t *reply)
{
    json_t *data = json_object_get(reply, "data");
    const char *id = json_string_value(json_object_get(data, "id")) ?: "";
    bool is_id = strlen(id) == strlen(NO_ID) && !id[strspn(id, "0123456789abcdef")];
    return is_id && !g_str_equal(id, NO_ID) ? json_incref(data) : json_null();
}

static const char *fix_for(long status)
{
    if (status == 401 || status == 403)
        return "; check 'token' in the secrets file, and that it may write";
    return status < 400 || status == 404 ? "; check its address in the secrets file" : "";
}

static Attempt attempt_call(void *data, GError **error)
{
    Call *call = data;
    const RestApi *backend = call->backend;
    bool is_health = g_str_equal(call->route, "health");
    g_autofree char *target =
                        g_strconcat("/", call->route, call->item ? "/" : "", call->item, NULL),
                    *bearer = g_strconcat("Authorization: Bearer ", backend->token, NULL),
                    *text = call->body ? json_dumps(call->body, JSON_COMPACT) : NULL;
    char *headers[] = {"Content-Type: application/json", is_health ? NULL : bearer, NULL};
    g_auto(HttpReply) reply = {0};
    HttpRequest request = {call->method, target, headers, .text = text};
    Attempt outcome = http_try(backend->http, &request, &reply, error);
    if (outcome != ATTEMPT_DONE)
        return outcome;
    if (reply.body->len > MOST_REPLY_MIB << 20) {
        error_set(error, ERROR_FAILED,
                  "%s: the reply is longer than the limit of %d MiB; check its address in the "
                  "secrets file",
                  rest_api_name(backend), MOST_REPLY_MIB);
        return ATTEMPT_FAILED;
    }
    g_autoptr(json_t) answer = json_loadb(reply.body->str, reply.body->len, 0, NULL);
    if (reply.status == 200 && (is_health || json_is_object(answer))) {
        call->record = record_of(answer);
        return ATTEMPT_DONE;
    }
    const char *words = json_string_value(json_object_get(answer, "msg")) ?: "no JSON message";
    g_autofree char *quoted = retry_quote(words, (const char *[]){backend->token, NULL});
    error_set(error, ERROR_FAILED, "%s answered %ld to %s %s (%s)%s", rest_api_name(backend),
              reply.status, call->method, target, quoted, fix_for(reply.status));
    return http_failure(reply.status);
}

static Attempt attempt_add(void *data, GError **error)
{
    Call *call = data, search = {call->backend, "GET", call->route, "search", .body = call->key};
    Attempt outcome = attempt_call(&search, error);
    call->record = search.record;
    if (outcome == ATTEMPT_DONE && json_is_null(search.record))
        outcome = attempt_call(call, error);
    if (outcome != ATTEMPT_DONE || !json_is_null(call->record))
        return outcome;
    error_set(error, ERROR_FAILED, "%s gave a new %s no id", rest_api_name(call->backend),
              call->route);
    return ATTEMPT_FAILED;
}

static json_t *perform(Call call, GError **error)
{
    bool done =
        retry_run(&call.backend->retry, call.key ? attempt_add : attempt_call, &call, error);
    return done ? call.record : NULL;
}

json_t *rest_api_search(RestApi *backend, const char *route, const json_t *key, GError **error)
{
    return perform((Call){backend, "GET", route, "search", .body = key}, error);
}

json_t *rest_api_get(RestApi *backend, const char *route, const char *id, GError **error)
{
    return perform((Call){backend, "GET", route, .item = id}, error);
}

bool rest_api_check(RestApi *backend, GError **error)
{
    g_autoptr(json_t) health = rest_api_get(backend, "health", NULL, error),
                      key = json_pack("{ss}", "version", "gpugauge doctor"),
                      found = health ? rest_api_search(backend, "exp", key, error) : NULL;
    return found;
}

static json_t *with_no_id(json_t *record)
{
    json_t *body = json_pack("{ss}", "id", NO_ID);
    json_object_update_missing(body, record);
    return body;
}

json_t *rest_api_add(RestApi *backend, const char *route, const json_t *key, json_t *record,
                     GError **error)
{
    g_autoptr(json_t) body = with_no_id(record);
    return perform((Call){backend, "POST", route, .body = body, .key = key}, error);
}

bool rest_api_replace(RestApi *backend, const char *route, const char *id, json_t *record,
                      GError **error)
{
    g_autoptr(json_t) body = with_no_id(record),
                      echo = perform((Call){backend, "PUT", route, id, .body = body}, error);
    return echo;
}
