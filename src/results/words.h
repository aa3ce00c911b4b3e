/* The parts of a report, as people read them. */
#pragma once

#include "results/report_findings.h"

/* "1200 MHz, cap 250 W, batch=32", or "as found". */
char *report_point_name(const Point *point, bool with_params);

/* Those that were used, as "2 x NVIDIA A100"; NULL if there is no GPU. */
char *report_gpu_names(const StoredExperiment *experiment);

/* "12 of 20", or "12" if the plan has no size. */
Label report_progress_label(const StoredExperiment *experiment);

/* "12.3% (11.0 to 13.6)" or "no difference (-0.4 to 1.1)". */
Label difference_label(Estimate difference_pct);

/* "5%" or "none". */
Label limit_label(double max_slowdown_pct);

/* "2026-01-05 08:00", in the local zone. */
Label report_minute_label(double unix_s);
