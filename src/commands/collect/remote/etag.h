/* A file's checksum as S3 makes it: the MD5 of a whole object, or that of its parts' MD5s followed
 * by "-" and their count. */
#pragma once

#include "commands/collect/remote/http.h"

enum { MD5_BYTES = 16 };

typedef struct {
    FileSpan file;
    gint64 part_bytes; /* 0 for a whole object */
    size_t count;
    guint8 (*digests)[MD5_BYTES];
    char *text;
} Etag;

/* Opens the file, which stays open until etag_free. */
Etag *etag_open(const char *path, GError **error);
void etag_free(Etag *etag);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Etag, etag_free)

/* Reads the file, once. */
bool etag_compute(Etag *etag, gint64 part_bytes, GError **error);

FileSpan etag_part(const Etag *etag, size_t index);
