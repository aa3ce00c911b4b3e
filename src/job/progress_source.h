/* Counts a job's work from its output, which it passes on unchanged. */
#pragma once

#include "process/output_capture.h"

typedef struct {
    double at_s, count;
} Milestone;

typedef struct ProgressSource ProgressSource;

/* Puts itself between the job and the streams in `spec`. The count is the number in the pattern's
 * group, or without a group the number of matches. */
ProgressSource *progress_source_new(GRegex *pattern, JobSpec *spec, GError **error);
void progress_source_free(ProgressSource *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProgressSource, progress_source_free)

/* The Milestones since the last call. */
GArray *progress_source_take(ProgressSource *source);

/* Why the output so far is hard to count by, and the fix; or NULL. */
const char *progress_source_doubt(ProgressSource *source);

/* Lets the rest of the output pass. It fails if some could not be written. */
bool progress_source_finish(ProgressSource *source, GError **error);
