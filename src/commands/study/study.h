/* A clock study: jobs that filled some racks at one GPU clock limit after another, joined with the
 * racks' meters, the jobs' GPU logs and their programs' logs. The result is plain data. */
#pragma once

#include "commands/study/request.h"
#include "optimize/stats.h"

/* Warnings about a study's inputs. Hundreds of jobs may share one problem, so only the first note
 * of each format is kept, and the rest are counted. */
GArray *study_notes_new(void);

void study_notes_add(GArray *notes, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The note as a sentence, with its count. */
char *study_notes_text(const GArray *notes, guint index);

typedef enum { STUDY_RACKS, STUDY_GPUS, STUDY_SCOPE_COUNT } StudyScope;

/* What the racks, or the GPUs alone, took at one clock limit. */
typedef struct {
    double power_w; /* the mean over the window */
    double energy_per_work_j;
    double saved_pct; /* of the reference's energy per unit of work */
    bool on_front;    /* no other limit is at least as good in time and energy, and better in one */
} StudyCost;

typedef struct {
    double clock_mhz;
    Span window; /* in which all its jobs ran, in Unix time */
    unsigned jobs;
    double nodes, gpus;
    double rack_energy_j, rack_median_w;  /* over the window */
    double gpu_energy_j, gpu_mean_w;      /* over each job's whole log */
    Estimate metrics[STUDY_METRIC_LIMIT]; /* per second and node: the plain mean of the jobs */
    double work_per_s;                    /* of all nodes together */
    double slowdown_pct; /* how much longer the same work takes than the reference's */
    StudyCost cost[STUDY_SCOPE_COUNT];
} StudyRow;

typedef struct {
    double clock_mhz;
    char *message; /* names the file and the cause */
} StudyFailure;

/* The limit with the least energy per unit of work, among those that are fast enough. */
typedef struct {
    StudyScope scope;
    double max_slowdown_pct; /* may be INFINITY */
    const StudyRow *row;
    /* On the work that the reference does in a year. The cost is unknown without a price. */
    double saved_kwh_per_year, saved_cost_per_year;
} StudyChoice;

typedef struct {
    const StudyRequest *request;
    GArray *rows;              /* of StudyRow, by rising clock */
    GArray *failures;          /* of StudyFailure, by rising clock: the limits without a row */
    const StudyRow *reference; /* the last row; NULL if there is none */
    GArray *choices;           /* of StudyChoice, by scope and rising slowdown; none for one row */
    GArray *notes;             /* from study_notes_new */
} Study;

/* The request must outlive the study. Unless it says to keep going, a clock limit that fails is an
 * error. */
Study *study_read(const StudyRequest *request, GError **error);
void study_free(Study *study);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Study, study_free)

/* The choice within the slowdown that was asked for, or else 10%. NULL if there is none. */
const StudyChoice *study_headline(const Study *study, StudyScope scope);

/* One sentence on that of the racks, or NULL. */
char *study_conclusion(const Study *study);

/* Names the limits that failed, which the conclusion leaves out; NULL if there are none. */
char *study_left_out(const Study *study);
