/* Files that are read into memory at once. */
#pragma once

#include "base/error.h"

/* The bytes of a file or pipe, and a NUL. One that has more than `most_mib` is an error, which ends
 * in `fix`. `length` may be NULL. */
char *whole_file_read(const char *path, unsigned most_mib, const char *fix, size_t *length,
                      GError **error);
