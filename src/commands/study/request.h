/* What the user asks of a study. */
#pragma once

#include "job/user_metric.h"
#include "logs/log_sample.h"
#include "logs/meter_log.h"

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
