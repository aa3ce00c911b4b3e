/* One signed call, for the files of s3.h alone. */
#pragma once

#include "commands/collect/remote/s3.h"
#include "commands/collect/remote/xml.h"

/* "PART_BYTES:ETAG", as in etag.h. An encrypting server's own ETag is no checksum. */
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

void s3_reply_clear(S3Reply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(S3Reply, s3_reply_clear)

/* `reply` is zeroed, or NULL. */
bool s3_call(S3 *s3, const S3Request *request, S3Reply *reply, GError **error);

/* NULL if it has none of that lower-case name. */
const char *s3_header(const S3Reply *reply, const char *name);

/* The key in a listing that was asked for with encoding-type=url, or NULL. */
char *s3_listed_key(const json_t *listing, const json_t *entry);

/* Without its quotes; "" for NULL. */
char *s3_bare_etag(const char *quoted);
