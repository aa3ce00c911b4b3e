/* Adds up the rows of one job's GPU log, wherever they come from. The nodes that were monitored
 * stand for all the job's nodes. */
#pragma once

#include "commands/study/jobs.h"
#include "logs/timeline.h"
#include "optimize/stats.h"

/* The GPUs of one node. */
typedef struct {
    double gpus;
    double energy_j, mean_w; /* over the whole log */
    double window_w;         /* mean over the window; over the whole log if its times do not tell */
} NodeUse;

/* Fill in the first part, and leave the rest zero. */
typedef struct {
    const StudyRequest *request;
    const StudyJob *job;
    Span window;
    bool cuts_to_job; /* the log is of other jobs too */

    LogGpuSet *gpu_set;
    Timeline *timeline;
    guint gpus, hosts;
    bool is_anonymous, is_overfull, lacks_dates, assumes_zone;
    guint64 turn, rows, bad_rows, breaks, repeats;
    char *first_bad;
    Spread power_w;
    double untimed_w; /* the sum over rows without a time */
    double energy_j, measured_s, window_j, window_s;
} GpuTally;

void gpu_tally_clear(GpuTally *tally);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpuTally, gpu_tally_clear)

void gpu_tally_add(GpuTally *tally, const LogRow *row);

/* `name` is what messages call the log. */
bool gpu_tally_finish(GpuTally *tally, const char *name, NodeUse *use, GArray *notes,
                      GError **error);
