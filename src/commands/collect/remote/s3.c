#include "commands/collect/remote/s3.h"

#include "base/clock.h"
#include "base/text.h"
#include "commands/collect/remote/etag.h"
#include "commands/collect/remote/parallel.h"
#include "render/json.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* AWS Signature Version 4. libcurl has it only from 7.75, and each version reads URLs its own way.
 */

enum { DIGEST_BYTES = 32 };

static int compare_headers(const void *left, const void *right)
{
    const char *one = *(const char *const *)left, *other = *(const char *const *)right;
    size_t length = strcspn(one, ":"), other_length = strcspn(other, ":");
    return strncmp(one, other, MIN(length, other_length)) ?: (int)length - (int)other_length;
}

static char *signature(const char *secret, const char *scope, const char *text)
{
    g_autofree char *first = g_strconcat("AWS4", secret, NULL);
    g_auto(GStrv) steps = g_strsplit(scope, "/", -1);
    guint8 key[DIGEST_BYTES];
    gsize length = sizeof key;
    for (char **step = steps; *step; step++) {
        g_autoptr(GHmac) hmac = step == steps
                                    ? g_hmac_new(G_CHECKSUM_SHA256, (guchar *)first, strlen(first))
                                    : g_hmac_new(G_CHECKSUM_SHA256, key, length);
        g_hmac_update(hmac, (guchar *)*step, -1);
        g_hmac_get_digest(hmac, key, &length);
    }
    return g_compute_hmac_for_string(G_CHECKSUM_SHA256, key, length, text, -1);
}

char **s3_sign(const S3Account *account, const S3Message *message)
{
    g_autoptr(GDateTime) now = g_date_time_new_from_unix_utc(message->unix_s);
    g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%SZ");
    GPtrArray *headers = g_ptr_array_new();
    for (const char *const *header = message->headers; header && *header; header++)
        g_ptr_array_add(headers, g_strdup(*header));
    g_ptr_array_add(headers, g_strconcat("host: ", message->authority, NULL));
    g_ptr_array_add(headers, g_strconcat("x-amz-content-sha256: ", message->payload_hash, NULL));
    g_ptr_array_add(headers, g_strconcat("x-amz-date: ", time, NULL));
    if (account->session_token)
        g_ptr_array_add(headers,
                        g_strconcat("x-amz-security-token: ", account->session_token, NULL));
    g_ptr_array_sort(headers, compare_headers);

    g_autoptr(GString) names = g_string_new(""), request = g_string_new("");
    g_string_printf(request, "%s\n%s\n%s\n", message->method, message->path, message->query);
    for (guint i = 0; i < headers->len; i++) {
        const char *header = headers->pdata[i];
        int length = (int)strcspn(header, ":");
        g_string_append_printf(names, "%s%.*s", i ? ";" : "", length, header);
        g_string_append_printf(request, "%.*s:%s\n", length, header, header + length + 2);
    }
    g_string_append_printf(request, "\n%s\n%s", names->str, message->payload_hash);

    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, request->str, -1),
                    *scope = g_strdup_printf("%.8s/%s/s3/aws4_request", time, account->region),
                    *text = g_strjoin("\n", "AWS4-HMAC-SHA256", time, scope, hash, NULL),
                    *proof = signature(account->secret, scope, text);
    g_ptr_array_add(headers, g_strdup_printf("authorization: AWS4-HMAC-SHA256 Credential=%s/%s, "
                                             "SignedHeaders=%s, Signature=%s",
                                             account->key_id, scope, names->str, proof));
    g_ptr_array_add(headers, NULL);
    return (char **)g_ptr_array_free(headers, FALSE);
}

/* The XML of S3's replies, as JSON. */

enum { MOST_DEPTH = 16, MOST_TAGS = 200000 };

static json_t *innermost(json_t *open)
{
    return json_array_get(open, json_array_size(open) - 1);
}

static void begin(G_GNUC_UNUSED GMarkupParseContext *context, const char *name,
                  G_GNUC_UNUSED const char **attributes, G_GNUC_UNUSED const char **values,
                  void *open, GError **error)
{
    json_t *parent = innermost(open), *element = json_pack("{ssss}", "<", name, "", "");
    if (!json_object_get(parent, name))
        json_object_set_new(parent, name, json_array());
    json_array_append(json_object_get(parent, name), element);
    json_array_append_new(open, element);
    if (!element || json_array_size(open) > MOST_DEPTH)
        g_set_error_literal(error, G_MARKUP_ERROR, G_MARKUP_ERROR_PARSE, "unlike S3's");
}

static void end(G_GNUC_UNUSED GMarkupParseContext *context, G_GNUC_UNUSED const char *name,
                void *open, G_GNUC_UNUSED GError **error)
{
    /* The root stays, as the result. */
    if (json_array_size(open) > 1)
        json_array_remove(open, json_array_size(open) - 1);
}

static void take_text(G_GNUC_UNUSED GMarkupParseContext *context, const char *text, gsize length,
                      void *open, G_GNUC_UNUSED GError **error)
{
    json_object_set_new(innermost(open), "", json_stringn(text, length));
}

static size_t count_tags(const GString *text)
{
    size_t count = 0;
    for (size_t i = 0; i < text->len; i++)
        count += text->str[i] == '<';
    return count;
}

/* An element is an object with its name under "<", its text under "", and an array for each name
 * among its children. NULL if it is not XML, or has far more tags or levels than S3's. */
static json_t *xml_parse(const GString *text)
{
    static const GMarkupParser PARSER = {
        .start_element = begin, .end_element = end, .text = take_text};
    if (count_tags(text) > MOST_TAGS)
        return NULL;
    g_autoptr(json_t) open = json_array();
    g_autoptr(GMarkupParseContext) context =
        g_markup_parse_context_new(&PARSER, G_MARKUP_TREAT_CDATA_AS_TEXT, open, NULL);
    bool is_whole = g_markup_parse_context_parse(context, text->str, text->len, NULL) &&
                    g_markup_parse_context_end_parse(context, NULL);
    return is_whole ? json_incref(json_array_get(open, 0)) : NULL;
}

/* The text of the first child of that name, or NULL. */
static const char *xml_text(const json_t *element, const char *name)
{
    const json_t *child = json_array_get(json_object_get(element, name), 0);
    return json_string_value(json_object_get(child, ""));
}

/* One signed request. */

/* "PART_BYTES:ETAG", as in etag.h. A server that encrypts gives ETags that are not checksums. */
#define S3_CHECKSUM_HEADER "x-amz-meta-parts-md5"

typedef struct {
    const char *method;
    const char *key;            /* NULL for the bucket */
    const char *query;          /* canonical, or NULL */
    const char *const *headers; /* as in s3_sign.h */
    const char *text;
    const FileSpan *source, *sink;
    const char *root; /* the element that the reply must be, or NULL */
    bool may_be_gone; /* 404 is a success too */
    bool is_cleanup;  /* as in http.h, and it is tried once */
} S3Request;

typedef struct {
    HttpReply http;
    json_t *xml;
} S3Reply;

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

S3 *s3_new(const Url *bucket, const S3Account *account, const ConnectionSettings *connection)
{
    S3 *s3 = g_new(S3, 1);
    *s3 = (S3){.bucket = bucket, .account = account, .http = http_new("S3", bucket, connection)};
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

static void s3_reply_clear(S3Reply *reply)
{
    http_reply_clear(&reply->http);
    g_clear_pointer(&reply->xml, json_decref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(S3Reply, s3_reply_clear)

/* NULL if it has none of that lower-case name. */
static const char *s3_header(const S3Reply *reply, const char *name)
{
    return g_hash_table_lookup(reply->http.headers, name);
}

static bool is_element(const json_t *xml, const char *name)
{
    return g_strcmp0(json_string_value(json_object_get(xml, "<")), name) == 0;
}

static Attempt classify_reply(const Call *call, GError **error)
{
    static const char *const TRANSIENT[] = {"RequestTimeout", "BadDigest", "IncompleteBody", NULL};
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
    return is_success || g_strv_contains(TRANSIENT, code) ? ATTEMPT_TRANSIENT
                                                          : http_failure(status);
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
    /* A file is not hashed here: its Content-MD5 header is signed instead. */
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
    return classify_reply(call, error);
}

/* `reply` is zeroed, or NULL. */
static bool s3_call(S3 *s3, const S3Request *request, S3Reply *reply, GError **error)
{
    g_auto(S3Reply) unwanted = {0};
    Call call = {s3, request, reply ?: &unwanted};
    return request->is_cleanup ? attempt_call(&call, error) == ATTEMPT_DONE
                               : retry_run(&s3->retry, attempt_call, &call, error);
}

/* The key in a listing that was asked for with encoding-type=url, or NULL. */
static char *s3_listed_key(const json_t *listing, const json_t *entry)
{
    g_autofree char *key = g_strdup(xml_text(entry, "Key"));
    if (!key || !xml_text(listing, "EncodingType"))
        return g_steal_pointer(&key);
    return g_uri_unescape_string(g_strdelimit(key, "+", ' '), NULL);
}

/* Without its quotes; "" for NULL. */
static char *s3_bare_etag(const char *quoted)
{
    return g_strstrip(g_strdelimit(g_strdup(quoted ?: ""), "\"", ' '));
}

enum { MOST_OBJECTS = 1000000, MOST_PAGES = 2000, MOST_KEY_BYTES = 1024 };

static void object_free(void *data)
{
    S3Object *object = data;
    g_free(object->key);
    g_free(object->etag);
    g_free(object);
}

static bool add_page(S3 *s3, const json_t *page, const char *prefix, GPtrArray *objects,
                     GError **error)
{
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(page, "Contents"), i, entry) {
        S3Object *object = g_new(S3Object, 1);
        *object = (S3Object){s3_listed_key(page, entry), s3_bare_etag(xml_text(entry, "ETag")),
                             g_ascii_strtoll(xml_text(entry, "Size") ?: "-1", NULL, 10)};
        g_ptr_array_add(objects, object);
        if (!object->key || object->bytes < 0 || !g_str_has_prefix(object->key, prefix) ||
            strlen(object->key) > MOST_KEY_BYTES || strlen(object->etag) > MOST_KEY_BYTES)
            return error_fail(error, "%s lists something that is not an object under %s",
                              s3_name(s3), prefix);
    }
    return true;
}

GPtrArray *s3_list(S3 *s3, const char *prefix, GError **error)
{
    g_autoptr(GPtrArray) objects = g_ptr_array_new_with_free_func(object_free);
    g_autofree char *escaped = g_uri_escape_string(prefix, NULL, FALSE), *token = g_strdup("");
    for (int pages = 0; pages < MOST_PAGES && objects->len < MOST_OBJECTS; pages++) {
        g_autofree char *query =
            g_strconcat(*token ? "continuation-token=" : "", token, *token ? "&" : "",
                        "encoding-type=url&list-type=2&prefix=", escaped, NULL);
        g_auto(S3Reply) reply = {0};
        S3Request request = {"GET", .query = query, .root = "ListBucketResult"};
        if (!s3_call(s3, &request, &reply, error) ||
            !add_page(s3, reply.xml, prefix, objects, error))
            return NULL;
        if (g_strcmp0(xml_text(reply.xml, "IsTruncated"), "true") != 0)
            return g_steal_pointer(&objects);
        g_autofree char *former = token;
        token =
            g_uri_escape_string(xml_text(reply.xml, "NextContinuationToken") ?: "", NULL, FALSE);
        if (!*token || g_str_equal(token, former)) {
            error_set(error, ERROR_FAILED, "%s gives no next page of %s", s3_name(s3), prefix);
            return NULL;
        }
    }
    error_set(error, ERROR_FAILED,
              "%s lists more under %s than the limit of %d objects or %d pages; check that folder",
              s3_name(s3), prefix, MOST_OBJECTS, MOST_PAGES);
    return NULL;
}

bool s3_check(S3 *s3, GError **error)
{
    S3Request request = {"GET", .query = "list-type=2&max-keys=1", .root = "ListBucketResult"};
    return s3_call(s3, &request, NULL, error);
}

char *s3_read(S3 *s3, const char *key, GError **error)
{
    g_auto(S3Reply) reply = {0};
    return s3_call(s3, &(S3Request){"GET", .key = key}, &reply, error)
               ? g_strdup(reply.http.body->str)
               : NULL;
}

bool s3_remove(S3 *s3, const char *key, GError **error)
{
    return s3_call(s3, &(S3Request){"DELETE", .key = key, .may_be_gone = true}, NULL, error);
}

enum { MOST_PARTS = 10000 };

#define BINARY "content-type: application/octet-stream"

typedef struct {
    S3 *s3;
    const char *key;
    const Etag *etag;
    const char *checksum; /* the header */
    char *query;          /* that names the multipart upload */
    char **part_etags;    /* the server's ETag of each part */
} Upload;

static char *upload_query(const json_t *entry)
{
    g_autofree char *id = g_uri_escape_string(xml_text(entry, "UploadId") ?: "", NULL, FALSE);
    return g_strconcat("uploadId=", id, NULL);
}

static bool abort_upload(S3 *s3, const char *key, const char *query)
{
    return s3_call(s3, &(S3Request){"DELETE", key, query, .is_cleanup = true}, NULL, NULL);
}

/* With `only_key`, longer keys are left alone: they may be under way. */
static void abort_listed(S3 *s3, const char *prefix, bool only_key)
{
    g_autofree char *escaped = g_uri_escape_string(prefix, NULL, FALSE),
                    *query = g_strconcat("encoding-type=url&prefix=", escaped, "&uploads=", NULL);
    g_auto(S3Reply) reply = {0};
    S3Request request = {"GET", .query = query, .root = "ListMultipartUploadsResult",
                         .is_cleanup = true};
    s3_call(s3, &request, &reply, NULL);
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(reply.xml, "Upload"), i, entry) {
        g_autofree char *key = s3_listed_key(reply.xml, entry), *named = upload_query(entry);
        bool is_meant =
            key && (only_key ? g_str_equal(key, prefix) : g_str_has_prefix(key, prefix));
        if (is_meant && *(xml_text(entry, "UploadId") ?: "") && !abort_upload(s3, key, named))
            return;
    }
}

void s3_abort_uploads(S3 *s3, const char *prefix)
{
    abort_listed(s3, prefix, false);
}

static bool put(const Upload *upload, size_t index, const char *query, S3Reply *reply,
                GError **error)
{
    g_autofree char *digest = g_base64_encode(upload->etag->digests[index], MD5_BYTES),
                    *md5 = g_strconcat("content-md5: ", digest, NULL);
    const char *headers[] = {md5, BINARY, query ? NULL : upload->checksum, NULL};
    FileSpan part = etag_part(upload->etag, index);
    return s3_call(upload->s3, &(S3Request){"PUT", upload->key, query, headers, .source = &part},
                   reply, error);
}

static bool put_part(void *data, size_t index, GError **error)
{
    const Upload *upload = data;
    g_autofree char *query = g_strdup_printf("partNumber=%zu&%s", index + 1, upload->query);
    g_auto(S3Reply) reply = {0};
    if (!put(upload, index, query, &reply, error))
        return false;
    upload->part_etags[index] = g_markup_escape_text(s3_header(&reply, "etag") ?: "", -1);
    return true;
}

static bool has_arrived(const Upload *upload)
{
    g_auto(S3Reply) reply = {0};
    return s3_call(upload->s3, &(S3Request){"HEAD", .key = upload->key}, &reply, NULL) &&
           g_str_has_suffix(s3_header(&reply, S3_CHECKSUM_HEADER) ?: "", upload->etag->text);
}

static bool complete(const Upload *upload, GError **error)
{
    g_autoptr(GString) text = g_string_new("<CompleteMultipartUpload>");
    for (size_t i = 0; i < upload->etag->count; i++)
        g_string_append_printf(text, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>",
                               i + 1, upload->part_etags[i]);
    g_string_append(text, "</CompleteMultipartUpload>");
    const char *headers[] = {"content-type: application/xml", NULL};
    S3Request request = {"POST",  upload->key, upload->query,
                         headers, text->str,   .root = "CompleteMultipartUploadResult"};
    g_autoptr(GError) cause = NULL;
    /* If a reply was lost, the next attempt finds no such upload. */
    if (!s3_call(upload->s3, &request, NULL, &cause) && !has_arrived(upload))
        return error_fail(error, "%s", cause->message);
    return true;
}

static bool put_in_parts(Upload *upload, GError **error)
{
    abort_listed(upload->s3, upload->key, true);
    const char *headers[] = {BINARY, upload->checksum, NULL};
    S3Request request = {
        "POST", upload->key, "uploads=", headers, "", .root = "InitiateMultipartUploadResult"};
    g_auto(S3Reply) reply = {0};
    if (!s3_call(upload->s3, &request, &reply, error))
        return false;
    g_autofree char *query = upload->query = upload_query(reply.xml);
    g_autoptr(GPtrArray) part_etags = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(part_etags, upload->etag->count);
    upload->part_etags = (char **)part_etags->pdata;
    if (parallel_each(upload->etag->count, put_part, upload, error) && complete(upload, error))
        return true;
    abort_upload(upload->s3, upload->key, query);
    return false;
}

bool s3_upload(S3 *s3, const char *path, const char *key, const S3Object *present, GError **error)
{
    g_autoptr(Etag) etag = etag_open(path, error);
    if (!etag)
        return false;
    gint64 bytes = etag->file.length;
    gint64 part_bytes = bytes > S3_PART_BYTES ? MAX(S3_PART_BYTES, bytes / MOST_PARTS + 1) : 0;
    if (!etag_compute(etag, part_bytes, error))
        return false;
    if (present && present->bytes == bytes && g_str_equal(present->etag, etag->text))
        return true;
    g_autofree char *checksum =
        g_strdup_printf(S3_CHECKSUM_HEADER ": %" G_GINT64_FORMAT ":%s", part_bytes, etag->text);
    Upload upload = {s3, key, etag, .checksum = checksum};
    return part_bytes ? put_in_parts(&upload, error) : put(&upload, 0, NULL, NULL, error);
}

enum { LEAST_PART_BYTES = 5 << 20, MOST_DOWNLOADS = 2 };

static bool etag_is_checksum(const S3Reply *reply, const char *etag)
{
    const char *cipher = s3_header(reply, "x-amz-server-side-encryption");
    return (!cipher || g_str_equal(cipher, "AES256")) &&
           g_regex_match_simple("^[0-9a-f]{32}(-[0-9]+)?$", etag, G_REGEX_RAW, 0);
}

/* 0 unless the object looks like `count` parts of one size and a rest. */
static gint64 find_part_bytes(S3 *s3, const S3Object *object, gint64 count)
{
    g_auto(S3Reply) reply = {0};
    if (!s3_call(s3, &(S3Request){"HEAD", object->key, .query = "partNumber=1"}, &reply, NULL))
        return 0;
    gint64 bytes = g_ascii_strtoll(s3_header(&reply, "content-length") ?: "", NULL, 10);
    bytes = MAX(bytes, LEAST_PART_BYTES);
    return (object->bytes - 1) / bytes + 1 == count ? bytes : 0;
}

/* NULL if the object has no usable checksum. */
static char *expected_checksum(S3 *s3, const S3Object *object, const S3Reply *reply,
                               gint64 *part_bytes)
{
    char *rest;
    *part_bytes = g_ascii_strtoll(s3_header(reply, S3_CHECKSUM_HEADER) ?: "", &rest, 10);
    if (*rest == ':' && (*part_bytes == 0 || *part_bytes >= LEAST_PART_BYTES))
        return g_strdup(rest + 1);
    g_autofree char *etag = s3_bare_etag(s3_header(reply, "etag"));
    if (!etag_is_checksum(reply, etag))
        return NULL;
    const char *count = strchr(etag, '-');
    *part_bytes = count ? find_part_bytes(s3, object, g_ascii_strtoll(count + 1, NULL, 10)) : 0;
    return !count || *part_bytes ? g_steal_pointer(&etag) : NULL;
}

static bool compare(S3 *s3, const S3Object *object, const S3Reply *reply, Etag *copy, bool *is_same,
                    GError **error)
{
    *is_same = copy->file.length == object->bytes;
    gint64 part_bytes;
    g_autofree char *expected = *is_same ? expected_checksum(s3, object, reply, &part_bytes) : NULL;
    if (!expected)
        return retry_pause(0, error);
    if (!etag_compute(copy, part_bytes, error))
        return false;
    *is_same = g_str_equal(copy->text, expected);
    return true;
}

static bool fetch(S3 *s3, const S3Object *object, const char *path, S3Reply *reply, GError **error)
{
    FileSpan sink = {path, .fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666),
                     .length = object->bytes};
    if (sink.fd < 0)
        return error_errno(error, "cannot write %s", path);
    bool done = s3_call(s3, &(S3Request){"GET", object->key, .sink = &sink}, reply, error);
    if (done && fdatasync(sink.fd) != 0)
        done = error_errno(error, "cannot write %s", path);
    close(sink.fd);
    return done;
}

bool s3_download(S3 *s3, const S3Object *object, const char *path, GError **error)
{
    for (int i = 0; i < MOST_DOWNLOADS; i++) {
        g_auto(S3Reply) reply = {0};
        g_autoptr(Etag) copy =
            fetch(s3, object, path, &reply, error) ? etag_open(path, error) : NULL;
        bool is_same;
        if (!copy || !compare(s3, object, &reply, copy, &is_same, error))
            return false;
        if (is_same)
            return true;
    }
    g_autofree char *key = text_printable(object->key, NULL);
    return error_fail(error, "%s: %s does not match its checksum; trace the case again",
                      s3_name(s3), key);
}

bool s3_is_copy(S3 *s3, const S3Object *object, const char *path)
{
    g_autoptr(Etag) copy = etag_open(path, NULL);
    g_auto(S3Reply) reply = {0};
    bool is_same;
    return copy && copy->file.length == object->bytes &&
           s3_call(s3, &(S3Request){"HEAD", .key = object->key}, &reply, NULL) &&
           compare(s3, object, &reply, copy, &is_same, NULL) && is_same;
}
