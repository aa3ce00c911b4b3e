/* Counts a job's work from its output, which it passes on unchanged. */
#pragma once

#include "process/output_capture.h"

typedef struct {
    double at_s, count;
} Milestone;

typedef struct ProgressParser ProgressParser;

/* Puts itself between the job and the streams in `spec`. The count is the number in the pattern's
 * group, or without a group the number of matches. */
ProgressParser *progress_parser_new(GRegex *pattern, JobSpec *spec, GError **error);
void progress_parser_free(ProgressParser *parser);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProgressParser, progress_parser_free)

/* The Milestones since the last call. */
GArray *progress_parser_take(ProgressParser *parser);

/* Why the output so far is hard to count by, and the fix; or NULL. */
const char *progress_parser_doubt(ProgressParser *parser);

/* Lets the rest of the output pass. It fails if some could not be written. */
bool progress_parser_finish(ProgressParser *parser, GError **error);
