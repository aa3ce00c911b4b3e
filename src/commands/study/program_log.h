/* The performance that a job's program reported. */
#pragma once

#include "commands/study/request.h"

/* Gives each of the request's metrics, per second and node; all are above zero. `is_new_format`
 * tells which of Grid's two kinds of log it was. */
bool program_log_read(const char *path, const StudyRequest *request, double *metrics,
                      bool *is_new_format, GArray *notes, GError **error);
