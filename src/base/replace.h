/* The one way to replace a file: at once, and only by a complete result. An existing file keeps its
 * owner and mode, a symbolic link is followed to its target, and no temporary file is left. */
#pragma once

#include "base/error.h"

bool replace_file(const char *path, const void *bytes, size_t length, GError **error);

/* Proves that replace_file would be allowed, and changes nothing. */
bool replace_check(const char *path, GError **error);

/* Whether there is a regular file whose first bytes match the regular expression: a look at what
 * would be lost. */
bool replace_finds(const char *path, const char *beginning);

/* Whether two paths lead to one file, which need not exist yet. */
bool replace_is_same(const char *path, const char *other);
