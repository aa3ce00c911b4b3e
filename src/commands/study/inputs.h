/* What a study reads and checks: its list of jobs, its meters, and each job's GPU log and program
 * log. */
#pragma once

#include "commands/study/sacct.h"
#include "commands/study/study.h"
#include "logs/timeline.h"
#include "optimize/stats.h"

/* jobs.c */

enum {
    STUDY_ROW_LIMIT = 1000000,
    STUDY_JOB_LIMIT = 100000,
    STUDY_SETTING_LIMIT = 1000,
    STUDY_WINDOW_LIMIT = 10000,
    STUDY_NODE_LIMIT = 1000000,
};

typedef struct {
    double limits[STUDY_KNOB_COUNT]; /* NAN where its row gives none */
    Span span;                       /* in Unix time */
    unsigned nodes;
    char *gpu_log, *program_log;           /* paths from the working folder, or NULL */
    double *rates;                         /* its metrics, if they are in its row */
    bool shares_gpu_log, shares_gpu_table; /* with a job of another group */
    char *fault;                           /* why its row could not be read, or NULL */
} StudyJob;

/* The jobs that ran side by side under one limit. */
typedef struct {
    double limit;
    guint repeat; /* from 1; 0 if the limit has no other */
    StudyJob *jobs;
    guint count;
    Span window; /* from the latest start to the earliest end */
    char *fault; /* why it cannot be compared with the others, or NULL */
} JobGroup;

typedef struct {
    StudyKnob knob;
    StudyMetrics metrics;
    GArray *jobs;   /* of StudyJob */
    GArray *groups; /* of JobGroup, by rising limit and time; at least one */
    Span whole;     /* of all the jobs */
    bool has_gpu_logs;
    bool assumes_zone; /* some times name no zone */
    bool has_seconds;  /* some times are finer than minutes */
} JobList;

JobList *job_list_read(const StudyRequest *request, GArray *notes, GError **error);
void job_list_free(JobList *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JobList, job_list_free)

/* job_limit.c */

typedef struct LimitPatterns LimitPatterns;

LimitPatterns *limit_patterns_new(void);
void limit_patterns_free(LimitPatterns *patterns);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LimitPatterns, limit_patterns_free)

/* The limit in text such as "dwf-1200MHz" or "cap=250"; else NAN. In a column that the user has
 * named, the text's only number will do too. */
double job_limit_in_text(const LimitPatterns *patterns, StudyKnob knob, Slice text, bool is_named);

bool job_limit_in_cell(TableReader *table, size_t column, StudyKnob knob, double *limit,
                       GError **error);

/* Changes `knob` to the power cap if that is what the jobs vary. */
bool job_limit_choose_knob(const GArray *jobs, const char *path, StudyKnob *knob, GError **error);

/* job_path.c */

/* A relative path is tried from the working folder, then from `folder`. A folder stands for the
 * file `inside` it. */
char *job_path_resolve(const char *path, const char *folder, const char *inside);

/* Where Slurm put the job's output, or else the file "log" in the folder that it ran in. NULL if
 * nothing tells. */
char *job_path_of_output(const SacctJob *job, const char *folder);

/* job_groups.c */

/* Each job must have a limit. */
bool job_list_form_groups(JobList *list, const StudyRequest *request, GError **error);

/* frozen.c */

/* For each of the study's windows, which must be in order of time: how a meter is frozen in it, or
 * NULL. */
char **study_find_frozen(const Study *study);

/* gpu_log.c */

/* The GPUs of one node. */
typedef struct {
    double gpus;
    double energy_j, mean_w; /* over the whole log */
    double window_w;         /* mean over the window; over the whole log if its times do not tell */
} NodeUse;

/* Keeps the databases open that the next jobs are likely to name again. */
typedef struct GpuLogs GpuLogs;

GpuLogs *gpu_logs_new(const StudyRequest *request, StudyKnob knob, GArray *notes);
void gpu_logs_free(GpuLogs *logs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpuLogs, gpu_logs_free)

bool gpu_logs_read(GpuLogs *logs, const JobGroup *group, const StudyJob *job, NodeUse *use,
                   GError **error);

/* program_log.c */

/* Returns each of the request's metrics, per second; all are above zero. `is_new_format`
 * tells which of Grid's two kinds of log it was. */
bool program_log_read(const char *path, const StudyRequest *request, double *metrics,
                      bool *is_new_format, GArray *notes, GError **error);
