/* Requests to one HTTP service, from any thread. TLS is verified, no redirect is followed, and no
 * proxy is used for loopback. */
#pragma once

#include "base/error.h"
#include "commands/collect/remote/retry.h"

typedef struct {
    char *text;      /* all of it, without a final slash */
    char *authority; /* host and port */
    char *path;      /* "" or "/api" */
    bool is_encrypted, is_loopback;
} Url;

/* NULL unless it is http[s]://HOST[:PORT][/PATH]. */
Url *url_parse(const char *text);
void url_free(Url *url);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Url, url_free)

/* Whether what is sent there can be read on the way. */
bool url_is_exposed(const Url *url);

/* Bytes of an open file. */
typedef struct {
    const char *path;
    int fd;
    gint64 offset, length;
} FileSpan;

typedef struct {
    const char *method;
    const char *target;     /* what follows the service's URL; it is sent as it is */
    char *const *headers;   /* "name: value" */
    const char *text;       /* the body, or NULL */
    const FileSpan *source; /* the body, or NULL */
    const FileSpan *sink;   /* the file that a reply of 200 fills, up to its length; or NULL */
    bool is_cleanup;        /* is sent even after a signal to stop, but not waited for long */
} HttpRequest;

typedef struct {
    long status;
    GString *body;
    GHashTable *headers; /* by lower-case name */
} HttpReply;

void http_reply_clear(HttpReply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HttpReply, http_reply_clear)

typedef struct Http Http;

/* Messages begin with `title` and the URL. It borrows all three. */
Http *http_new(const char *title, const Url *url, const ConnectionSettings *connection);
void http_free(Http *http);

/* "S3 at https://example.org" */
const char *http_name(const Http *http);

/* One attempt, which is done if a whole reply came, of any status. It replaces `reply`, which is
 * zeroed at first. */
Attempt http_try(Http *http, const HttpRequest *request, HttpReply *reply, GError **error);

/* What a status that is no success stands for. */
Attempt http_failure(long status);
