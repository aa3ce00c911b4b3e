/* Where the BOINC client keeps its files. */
#pragma once

#include "base/error.h"

/* `given`, else the folder that the client's packages name or use. Absolute; NULL if none. */
char *data_folder_find(const char *given);

/* The GUI RPC's password, which may be empty. */
char *data_folder_password(const char *folder, GError **error);

/* The name of a project's folder under projects/. It holds no slash, and is never . or .. */
char *data_folder_project(const char *project_url);
