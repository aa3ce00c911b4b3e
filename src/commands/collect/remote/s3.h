/* A bucket of any S3 service. Calls are retried, and may be made from several threads. */
#pragma once

#include "commands/collect/remote/http.h"

#include <glib.h>

typedef struct {
    const char *region, *key_id, *secret;
    const char *session_token; /* or NULL */
} S3Account;

/* All in canonical form: percent-encoded, and the query sorted and with every '='. */
typedef struct {
    const char *method, *authority, *path, *query;
    const char *payload_hash;
    const char *const *headers; /* "lower-case-name: value", or NULL for none */
    gint64 unix_s;
} S3Message;

/* The headers to send: those given, and those that sign them. */
char **s3_sign(const S3Account *account, const S3Message *message);

typedef struct S3 S3;

/* The bucket's URL at `endpoint`, or at AWS if that is NULL. NULL if they make no URL. */
Url *s3_bucket_url(const char *endpoint, const char *region, const char *bucket);

/* It borrows all three. */
S3 *s3_new(const Url *bucket, const S3Account *account, const ConnectionSettings *connection);
void s3_free(S3 *s3);
const char *s3_name(const S3 *s3);

typedef struct {
    char *key, *etag;
    gint64 bytes;
} S3Object;

/* Every S3Object whose key begins with `prefix`. */
GPtrArray *s3_list(S3 *s3, const char *prefix, GError **error);

/* Proves that the bucket can be listed. */
bool s3_check(S3 *s3, GError **error);

/* The contents of a small object. */
char *s3_read(S3 *s3, const char *key, GError **error);

/* It succeeds if there is none. */
bool s3_remove(S3 *s3, const char *key, GError **error);

/* Sends a file in little memory, with checksums that the server proves and keeps. `present` is the
 * object that has the key now, or NULL; if it is the same, nothing is sent. */
bool s3_upload(S3 *s3, const char *path, const char *key, const S3Object *present, GError **error);

/* Larger files go in parts, several at once. */
enum { S3_PART_BYTES = 16 << 20 };

/* Frees the parts that killed programs left under `prefix`, as far as the server allows. */
void s3_abort_uploads(S3 *s3, const char *prefix);

/* Writes the file, never past the size that was listed, and proves it by the checksum that
 * s3_upload kept, else by the ETag where that is one, else by its size. */
bool s3_download(S3 *s3, const S3Object *object, const char *path, GError **error);

/* Whether a file that is here already passes that proof. */
bool s3_is_copy(S3 *s3, const S3Object *object, const char *path);
