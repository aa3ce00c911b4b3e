/* AWS Signature Version 4. libcurl has it only from 7.75, and each version reads URLs its own way.
 */
#pragma once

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
