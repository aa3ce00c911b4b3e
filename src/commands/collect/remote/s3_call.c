#include "commands/collect/remote/s3_call.h"

#include "base/clock.h"
#include "base/text.h"

#include <string.h>

struct S3 {
    const Url *bucket;
    const S3Account *account;
    Http *http;
    Retry retry;
};

typedef struct {
    S3 *s3;
    const S3Request *request;
    S3Reply *reply;
} Call;

Url *s3_bucket_url(const char *endpoint, const char *region, const char *bucket)
{
    g_autofree char *text = NULL;
    const char *domain = g_str_has_prefix(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (strchr(region, '/') || strchr(bucket, '/'))
        return NULL;
    if (endpoint)
        text = g_strconcat(strstr(endpoint, "://") ? "" : "https://", endpoint,
                           g_str_has_suffix(endpoint, "/") ? "" : "/", bucket, NULL);
    else if (strchr(bucket, '.')) /* as part of the host, it would not match AWS's certificate */
        text = g_strdup_printf("https://s3.%s.%s/%s", region, domain, bucket);
    else
        text = g_strdup_printf("https://%s.s3.%s.%s", bucket, region, domain);
    return url_parse(text);
}

S3 *s3_new(const Url *bucket, const S3Account *account, const Link *link)
{
    S3 *s3 = g_new(S3, 1);
    *s3 = (S3){.bucket = bucket, .account = account, .http = http_new("S3", bucket, link)};
    return s3;
}

void s3_free(S3 *s3)
{
    http_free(s3->http);
    retry_clear(&s3->retry);
    g_free(s3);
}

const char *s3_name(const S3 *s3)
{
    return http_name(s3->http);
}

void s3_reply_clear(S3Reply *reply)
{
    http_reply_clear(&reply->http);
    g_clear_pointer(&reply->xml, json_decref);
}

const char *s3_header(const S3Reply *reply, const char *name)
{
    return g_hash_table_lookup(reply->http.headers, name);
}

static bool is_element(const json_t *xml, const char *name)
{
    return g_strcmp0(json_string_value(json_object_get(xml, "<")), name) == 0;
}

static Attempt judge(const Call *call, GError **error)
{
    static const char *const PASSING[] = {"RequestTimeout", "BadDigest", "IncompleteBody", NULL};
    const S3Request *request = call->request;
    long status = call->reply->http.status;
    const json_t *xml = call->reply->xml;
    /* The completion of an upload says 200 before it knows how it will end. */
    bool is_success = status / 100 == 2;
    if (is_success ? !request->root || is_element(xml, request->root)
                   : status == 404 && request->may_be_gone)
        return ATTEMPT_DONE;
    const S3Account *account = call->s3->account;
    const char *code = xml_text(xml, "Code") ?: "not a reply of S3";
    g_autofree char *words = g_strjoin(": ", code, xml_text(xml, "Message"), NULL),
                    *quoted = retry_quote(words, (const char *[]){account->secret, account->key_id,
                                                                  account->session_token, NULL}),
                    *key = text_printable(request->key ?: "the bucket", NULL);
    bool is_setting = !is_success && (status < 400 || status == 403 || !request->key);
    error_set(error, ERROR_FAILED, "%s answered %ld for %s (%s)%s", s3_name(call->s3), status, key,
              quoted, is_setting && status < 500 ? "; check 's3' in the secrets file" : "");
    return is_success || g_strv_contains(PASSING, code) ? ATTEMPT_UNLUCKY : http_failure(status);
}

static Attempt attempt_call(void *data, GError **error)
{
    const Call *call = data;
    const S3Request *request = call->request;
    const Url *bucket = call->s3->bucket;
    g_autofree char *key = g_uri_escape_string(request->key ?: "", "/", FALSE),
                    *path = g_strconcat(bucket->path, "/", key, NULL),
                    *target =
                        g_strconcat("/", key, request->query ? "?" : "", request->query, NULL),
                    *hash =
                        g_compute_checksum_for_string(G_CHECKSUM_SHA256, request->text ?: "", -1);
    /* A file is vouched for by its Content-MD5, which is signed. */
    S3Message message = {request->method,
                         bucket->authority,
                         path,
                         request->query ?: "",
                         request->source ? "UNSIGNED-PAYLOAD" : hash,
                         request->headers,
                         (gint64)clock_unix_s()};
    g_auto(GStrv) headers = s3_sign(call->s3->account, &message);
    HttpRequest http = {request->method,    target,          headers,
                        request->text,      request->source, request->sink,
                        request->is_cleanup};
    s3_reply_clear(call->reply);
    Attempt outcome = http_try(call->s3->http, &http, &call->reply->http, error);
    if (outcome != ATTEMPT_DONE)
        return outcome;
    if (request->root || call->reply->http.status / 100 != 2)
        call->reply->xml = xml_parse(call->reply->http.body);
    return judge(call, error);
}

bool s3_call(S3 *s3, const S3Request *request, S3Reply *reply, GError **error)
{
    g_auto(S3Reply) unwanted = {0};
    Call call = {s3, request, reply ?: &unwanted};
    return request->is_cleanup ? attempt_call(&call, error) == ATTEMPT_DONE
                               : retry_run(&s3->retry, attempt_call, &call, error);
}

char *s3_listed_key(const json_t *listing, const json_t *entry)
{
    g_autofree char *key = g_strdup(xml_text(entry, "Key"));
    if (!key || !xml_text(listing, "EncodingType"))
        return g_steal_pointer(&key);
    return g_uri_unescape_string(g_strdelimit(key, "+", ' '), NULL);
}

char *s3_bare_etag(const char *quoted)
{
    return g_strstrip(g_strdelimit(g_strdup(quoted ?: ""), "\"", ' '));
}
