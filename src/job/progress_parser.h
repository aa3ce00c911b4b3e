/* Counts a job's work from its output, which it passes on unchanged. */
#pragma once

#include "process/bypass.h"
#include "process/job.h"
#include "process/tap.h"

typedef struct {
    double at_s, count;
} Milestone;

typedef struct Odometer Odometer;

/* Puts itself between the job and the streams in `spec`. The count is the number in the pattern's
 * group, or without a group the number of matches. */
Odometer *odometer_new(GRegex *pattern, JobSpec *spec, GError **error);
void odometer_free(Odometer *odometer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Odometer, odometer_free)

/* The Milestones since the last call. */
GArray *odometer_take(Odometer *odometer);

/* Why the output so far is hard to count by, and the cure; or NULL. */
const char *odometer_doubt(Odometer *odometer);

/* Lets the rest of the output pass. It fails if some could not be written. */
bool odometer_finish(Odometer *odometer, GError **error);
