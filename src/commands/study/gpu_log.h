/* A job's GPU log: the table clock_limit_<MHz> of an SQLite file, or any log that analyze reads. */
#pragma once

#include "commands/study/gpu_tally.h"

/* Keeps the databases open that the next jobs are likely to name again. */
typedef struct GpuLogs GpuLogs;

GpuLogs *gpu_logs_new(const StudyRequest *request, GArray *notes);
void gpu_logs_free(GpuLogs *logs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpuLogs, gpu_logs_free)

bool gpu_logs_read(GpuLogs *logs, const JobGroup *group, const StudyJob *job, NodeUse *use,
                   GError **error);
