/* What a progress source tells a live tuner. */
#pragma once

#include <stdbool.h>

enum { PROGRESS_MOST_SERIES = 16 };

/* That are watched each by itself. Further ones share a place, which shows the least active. */
enum { LIVE_MOST_GPUS = 8 };

/* After those of the job's progress come two series for each GPU's counters, and one for the clock.
 */
enum { LIVE_MOST_SERIES = PROGRESS_MOST_SERIES + 2 * LIVE_MOST_GPUS + 1 };

/* Whether a count leads to an end, so that the job is no server. */
typedef enum {
    END_NOT_SHOWN,
    END_LIKELY, /* it is of steps, but has no total and no sign of a training or a simulation */
    END_SHOWN,
} ProgressEnd;

/* A series is one counter of one worker, such as a rank's training steps. Workers' series run at
 * the same time, and one worker's training and validation take turns. */
typedef struct {
    double at_s;     /* when the work was done, as nearly as is known */
    unsigned series; /* under PROGRESS_MOST_SERIES, unless it is an estimate */
    double done;     /* units so far. It only rises, also across epochs. */
    double left;     /* units until the job's end, or unknown */
    ProgressEnd end;
} ProgressReport;

static inline bool series_is_estimate(unsigned series)
{
    return series >= PROGRESS_MOST_SERIES;
}
