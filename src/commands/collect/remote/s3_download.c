#include "base/text.h"
#include "commands/collect/remote/etag.h"
#include "commands/collect/remote/s3_call.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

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

/* NULL if there is nothing to go by. */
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
    bool done = s3_call(s3, &(S3Request){"GET", object->key, .sink = &sink}, reply, error) &&
                (fdatasync(sink.fd) == 0 || error_errno(error, "cannot write %s", path));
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
