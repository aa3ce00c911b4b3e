/* Programs on disk. */
#pragma once

#include <glib.h>

/* The real path of one of ours, from the build folder or an installed copy; NULL if it is missing.
 */
char *program_of_ours(const char *name);

/* Adds the contents of what a command line runs. Words in `seen`, a set of strings that may be
 * NULL, are passed over, and the others are added to it. */
void program_hash(GChecksum *sum, char **argv, GHashTable *seen);
