/* The list of a study's jobs, by clock limit. */
#pragma once

#include "commands/study/request.h"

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
