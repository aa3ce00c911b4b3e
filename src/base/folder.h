/* Folders with all that is in them. No symbolic link is followed. */
#pragma once

#include "base/error.h"

/* With its parents. */
bool folder_make(const char *path, GError **error);

/* Makes a folder in `parent` whose name is `prefix` and 19 random digits, and gives its path. */
char *folder_make_new(const char *parent, const char *prefix, GError **error);

/* The sum of its files' sizes; 0 if it is not there. */
double folder_bytes(const char *path);

/* It succeeds if there is none. */
bool folder_remove(const char *path, GError **error);

/* The path of a file or folder from the root. */
char *folder_absolute(const char *path);
