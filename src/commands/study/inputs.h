/* What a study reads besides the meter log: its list of jobs, and each job's GPU log and program
 * log. */
#pragma once

#include "commands/study/study.h"
#include "logs/timeline.h"
#include "optimize/stats.h"

/* jobs.c */

enum { STUDY_JOB_LIMIT = 100000, STUDY_CLOCK_LIMIT = 1000, STUDY_NODE_LIMIT = 1000000 };

typedef struct {
    Span span; /* in Unix time */
    unsigned nodes;
    char *gpu_log, *program_log; /* paths from the working folder */
    bool shares_gpu_log;         /* with a job of another clock limit */
} StudyJob;

/* The jobs that ran side by side under one clock limit. */
typedef struct {
    double clock_mhz;
    GArray *jobs; /* of StudyJob */
    Span window;  /* from the latest start to the earliest end; empty if they do not overlap */
    char *fault;  /* what is wrong with the first of its rows that could not be read, or NULL */
} JobGroup;

typedef struct {
    GArray *groups;    /* of JobGroup, by rising clock; at least one */
    Span whole;        /* of all the jobs */
    bool assumes_zone; /* some times name no zone */
    bool has_seconds;  /* some times are finer than minutes */
} JobList;

JobList *job_list_read(const StudyRequest *request, GError **error);
void job_list_free(JobList *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JobList, job_list_free)

/* Its jobs and their sizes in words, the same for groups that fill the racks alike. */
char *job_group_shape(const JobGroup *group);

/* gpu_log.c */

/* The GPUs of one node. */
typedef struct {
    double gpus;
    double energy_j, mean_w; /* over the whole log */
    double window_w;         /* mean over the window; over the whole log if its times do not tell */
} NodeUse;

/* Keeps the databases open that the next jobs are likely to name again. */
typedef struct GpuLogs GpuLogs;

GpuLogs *gpu_logs_new(const StudyRequest *request, GArray *notes);
void gpu_logs_free(GpuLogs *logs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpuLogs, gpu_logs_free)

bool gpu_logs_read(GpuLogs *logs, const JobGroup *group, const StudyJob *job, NodeUse *use,
                   GError **error);

/* program_log.c */

/* Returns each of the request's metrics, per second and node; all are above zero. `is_new_format`
 * tells which of Grid's two kinds of log it was. */
bool program_log_read(const char *path, const StudyRequest *request, double *metrics,
                      bool *is_new_format, GArray *notes, GError **error);
