/* What a set of samples adds up to: those of one GPU, one day, one recording or a whole log. */
#pragma once

#include "logs/timeline.h"
#include "optimize/stats.h"

/* How often something was so, among the samples that could tell. */
typedef struct {
    double yes_s, all_s;
    guint64 yes_rows, all_rows;
} Share;

/* Zero-initialise it. */
typedef struct {
    guint64 rows;
    Spread value[LOG_READING_COUNT];
    LogTime first, last; /* the earliest and the latest */
    double seconds;      /* summed over GPUs, until the owner puts the time they share here */
    double energy_j;
    unsigned methods;    /* EnergyMethod bits; 0 while no energy is known */
    double unmeasured_s; /* of steps without energy */
    guint64 breaks;      /* gaps and clock jumps */
    bool lacks_gpu;      /* one of its GPUs has no energy at all */
    Share idle, throttled;
} LogTotals;

void log_totals_add_sample(LogTotals *totals, const LogSample *sample);

/* Adds the given fraction of a step. */
void log_totals_add_step(LogTotals *totals, const TimelineStep *step, double fraction);

/* 1 or 0; NAN if the sample does not tell. */
double log_totals_throttled(const LogSample *sample);

void log_totals_merge(LogTotals *into, const LogTotals *from);

/* NAN if unknown. */
double log_totals_duration_s(const LogTotals *totals);
double log_totals_energy_j(const LogTotals *totals);

/* Whether the energy is known, but is that of only part of the time or of the GPUs. */
bool log_totals_is_partial(const LogTotals *totals);

/* Of the time, or of the rows where there are no times. */
double log_totals_share_pct(const Share *share);
