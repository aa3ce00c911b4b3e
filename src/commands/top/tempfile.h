/* A temporary file without a name, which is added to and read anywhere. Its first failure is kept
 * for tempfile_check. */
#pragma once

#include "base/error.h"

#include <stdio.h>

typedef struct {
    FILE *file;
    guint64 size;
    int failure; /* an errno, or 0 */
} Tempfile;

void tempfile_open(Tempfile *tempfile);
void tempfile_close(Tempfile *tempfile);

/* Gives the offset. */
guint64 tempfile_add(Tempfile *tempfile, const void *data, size_t size);

/* Gives zeros after a failure. */
void tempfile_read(Tempfile *tempfile, guint64 offset, void *data, size_t size);

bool tempfile_check(const Tempfile *tempfile, GError **error);
