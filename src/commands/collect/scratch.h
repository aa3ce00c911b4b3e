/* A private folder for work in progress. Those that killed programs left on this host are removed
 * when the next is made. */
#pragma once

#include "base/error.h"

typedef struct {
    char *path;
    int lock;
} Scratch;

Scratch *scratch_new(const char *parent, GError **error);

/* Removes it with all that is in it. */
void scratch_free(Scratch *scratch);
