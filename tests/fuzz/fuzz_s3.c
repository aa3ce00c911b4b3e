/* S3's replies, each as a status, a line of headers "name=value;...", and a body. The linker puts
 * them in the place of HTTP, so that nothing is sent. */
#include "commands/collect/remote/s3.h"
#include "fuzz.h"

#include <stdlib.h>
#include <unistd.h>

#define SECRET "s3cr3t-key"

static Slice replies;

typeof(http_try) __wrap_http_try;
typeof(retry_run) __wrap_retry_run;
typeof(fdatasync) __wrap_fdatasync;

Attempt __wrap_http_try(G_GNUC_UNUSED Http *http, const HttpRequest *request, HttpReply *reply,
                        G_GNUC_UNUSED GError **error)
{
    /* What a server says cannot end the line of a later request. */
    g_assert_null(strpbrk(request->target, " \r\n"));
    g_autofree char *text = fuzz_text(&replies);
    char *rest = text;
    http_reply_clear(reply);
    reply->status = strtol(strsep(&rest, "\n"), NULL, 10) % 1000;
    reply->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (char *headers = strsep(&rest, "\n"), *value; (value = strsep(&headers, ";"));) {
        char *name = g_strdup(strsep(&value, "="));
        g_hash_table_insert(reply->headers, name, g_strdup(value ?: ""));
    }
    reply->body = g_string_new(rest);
    if (request->sink && reply->status == 200)
        g_assert_true(pwrite(request->sink->fd, reply->body->str, reply->body->len, 0) >= 0);
    return ATTEMPT_DONE;
}

/* These two only take time. */
int __wrap_fdatasync(G_GNUC_UNUSED int fd)
{
    return 0;
}

bool __wrap_retry_run(G_GNUC_UNUSED Retry *retry, Attempt (*attempt)(void *, GError **), void *data,
                      GError **error)
{
    return attempt(data, error) == ATTEMPT_DONE;
}

void fuzz_one(Slice input)
{
    static const Url BUCKET = {"http://127.0.0.1/b", "127.0.0.1", "/b", false, true};
    static const S3Account ACCOUNT = {"region", "key-id", SECRET, NULL};
    static const ConnectionSettings LINK = {NULL, 1};
    static S3 *s3;
    s3 = s3 ?: s3_new(&BUCKET, &ACCOUNT, &LINK);
    replies = input;
    GError *error = NULL;
    g_autoptr(GPtrArray) objects = s3_list(s3, "t/", &error);
    g_assert_true(!error || !strstr(error->message, SECRET));
    if (!fuzz_outcome(objects, &error))
        return;
    for (guint i = 0; i < objects->len; i++) {
        const S3Object *object = objects->pdata[i];
        g_assert_true(g_str_has_prefix(object->key, "t/") && object->bytes >= 0);
    }
    if (objects->len > 0) {
        const S3Object *first = objects->pdata[0];
        const char *path = fuzz_file("object", SLICE_EMPTY);
        fuzz_outcome(s3_download(s3, first, path, &error), &error);
        path = fuzz_file("object", slice_of("abc"));
        fuzz_outcome(s3_upload(s3, path, first->key, first, &error), &error);
    }
    s3_abort_uploads(s3, "t/");
}
