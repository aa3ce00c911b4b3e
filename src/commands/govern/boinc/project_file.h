/* A project's app_config.xml on disk. Root follows no link out of the data folder, whose owner
 * could otherwise have it read or write any file. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

typedef enum {
    FILE_DONE,
    FILE_FORBIDDEN, /* to this user, and no error is set; the client may yet do it */
    FILE_FAILED,
} FileOutcome;

typedef struct {
    char *path; /* for messages */
    char *name;
    int folder; /* -1 if it is out of reach */
    bool exists;
} ProjectFile;

/* `data_folder` may be NULL. It is to be cleared even after a failure. */
bool project_file_open(ProjectFile *file, const char *data_folder, const char *project_url,
                       GError **error);
void project_file_clear(ProjectFile *file);

/* Appends to `text`: nothing, for a missing file. */
FileOutcome project_file_read(ProjectFile *file, GString *text, GError **error);

/* At once, keeping owner and mode. A new file is one that the client can read. */
FileOutcome project_file_replace(ProjectFile *file, Slice text, GError **error);

/* In place, and so not at once. After a failure it tries to put `old` back. */
FileOutcome project_file_overwrite(ProjectFile *file, Slice text, Slice old, GError **error);

FileOutcome project_file_remove(ProjectFile *file, GError **error);
