/* A temporary file without a name, which is added to and read anywhere. Its first failure is kept
 * for spool_check. */
#pragma once

#include "base/error.h"

#include <stdio.h>

typedef struct {
    FILE *file;
    guint64 size;
    int failure; /* an errno, or 0 */
} Spool;

void spool_open(Spool *spool);
void spool_close(Spool *spool);

/* Gives the offset. */
guint64 spool_add(Spool *spool, const void *data, size_t size);

/* Gives zeros after a failure. */
void spool_read(Spool *spool, guint64 offset, void *data, size_t size);

bool spool_check(const Spool *spool, GError **error);
