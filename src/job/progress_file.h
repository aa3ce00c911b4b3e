/* Follows a log on a thread, as `tail -F` does, from the end that it has at the start. */
#pragma once

#include "base/error.h"
#include "process/lines.h"

typedef struct ProgressFile ProgressFile;

/* The file need not exist yet. `listener` gets its bytes as they come, and not whole lines. */
ProgressFile *progress_file_new(const char *path, LinesListener listener, void *data,
                                GError **error);

/* Reads what is left first. */
void progress_file_stop(ProgressFile *file);
void progress_file_free(ProgressFile *file);

/* Why nothing has been read, such as "has not grown"; or NULL if something has. */
const char *progress_file_silence(const ProgressFile *file);
