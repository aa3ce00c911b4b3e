/* A trace as a folder on disk: its list of kernels, and the INFO that says what was traced. */
#pragma once

#include "base/error.h"
#include "render/json.h"

#define KERNEL_LIST "kernelslist.g"
#define TRACE_INFO "INFO"

/* The folder that holds the list: this one, or `traces` in it as the tracer has it. Else NULL. */
char *trace_folder_find_list(const char *folder);

/* The value of INFO's line that begins with `label`, stripped in place; or NULL. */
const char *trace_folder_info_value(char **lines, const char *label);

/* For a folder that the user names, or its list. It gives ROW_CASE_KEYS as far as INFO has them,
 * "folder", an "id" that is a hash of its path, and "files", which changes whenever they do. A
 * trace that lacks a kernel is an error, since a simulator may skip it and still give a number. */
json_t *trace_folder_describe(const char *path, GError **error);
