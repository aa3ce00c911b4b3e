/* The address of an HTTP service. Its form is so plain that libcurl cannot read it otherwise. */
#pragma once

#include "base/error.h"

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
