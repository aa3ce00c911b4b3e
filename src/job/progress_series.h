/* Decides which counters are worth reporting, and as which series. */
#pragma once

#include "job/progress_counter.h"
#include "optimize/progress_report.h"

typedef struct {
    Counters counters;
    double done[PROGRESS_MOST_SERIES]; /* 0 until it is used */
    bool trusts_counts;                /* the user has said where they are */
} ProgressSeries;

void progress_series_init(ProgressSeries *series, bool trusts_counts);
void progress_series_clear(ProgressSeries *series);

/* Whether the sighting is progress. */
bool progress_series_add(ProgressSeries *series, const Sighting *sighting, ProgressReport *report);
