#include "commands/collect/remote/s3_sign.h"

#include <string.h>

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
