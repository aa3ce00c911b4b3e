#include "commands/collect/remote/etag.h"
#include "commands/collect/remote/parallel.h"
#include "commands/collect/remote/s3_call.h"

enum { MOST_PARTS = 10000 };

#define BINARY "content-type: application/octet-stream"

typedef struct {
    S3 *s3;
    const char *key;
    const Etag *etag;
    const char *checksum; /* the header */
    char *query;          /* that names the multipart upload */
    char **receipts;      /* the server's ETag of each part */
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
    upload->receipts[index] = g_markup_escape_text(s3_header(&reply, "etag") ?: "", -1);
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
                               i + 1, upload->receipts[i]);
    g_string_append(text, "</CompleteMultipartUpload>");
    const char *headers[] = {"content-type: application/xml", NULL};
    S3Request request = {"POST",  upload->key, upload->query,
                         headers, text->str,   .root = "CompleteMultipartUploadResult"};
    g_autoptr(GError) cause = NULL;
    /* If a reply was lost, the next attempt finds no such upload. */
    return s3_call(upload->s3, &request, NULL, &cause) || has_arrived(upload) ||
           error_fail(error, "%s", cause->message);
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
    g_autoptr(GPtrArray) receipts = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(receipts, upload->etag->count);
    upload->receipts = (char **)receipts->pdata;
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
