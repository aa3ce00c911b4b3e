#include "commands/collect/remote/s3_call.h"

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
