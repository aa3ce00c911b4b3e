/* A clock study: jobs that filled some racks at one GPU clock limit after another, joined with the
 * racks' meters, the jobs' GPU logs and their programs' logs. The result is plain data. */
#pragma once

#include "job/user_metric.h"
#include "logs/log_sample.h"
#include "logs/meter_log.h"
#include "optimize/stats.h"

/* request.c */

enum { STUDY_METRIC_LIMIT = 16 };

/* The options as typed; NULL where one was not given. */
typedef struct {
    MeterLogOptions meter;
    char **metrics;
    char *work, *work_unit, *gpus_per_node, *interval, *gpu_columns, *price, *max_slowdown;
    gboolean keep_going;
} StudyOptions;

typedef struct {
    char **args;
    const char *job_path, *job_table, *meter_path;
    MeterLogQuery meter; /* its hints hold for the job list too */
    bool names_zone;
    LogHints gpu_hints;
    double interval_s;      /* of GPU logs, or NAN */
    unsigned gpus_per_node; /* for logs that do not tell their GPUs apart, or 0 */

    UserMetrics *figures; /* the user's metrics; none means Grid's two */
    const char *metric_names[STUDY_METRIC_LIMIT];
    size_t metric_count;
    size_t work_metric;    /* the one that measures work */
    const char *work_unit; /* that metric is in these per second and node */

    double price_per_kwh, max_slowdown_pct; /* or NAN */
    bool keep_going;
} StudyRequest;

/* The request borrows from the options and `args`. Clear it also after a failure. */
bool study_request_parse(const StudyOptions *options, char **args, StudyRequest *request,
                         GError **error);
void study_request_clear(StudyRequest *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StudyRequest, study_request_clear)

static inline bool study_request_is_grid(const StudyRequest *request)
{
    return request->figures->all->len == 0;
}

/* study.c */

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
