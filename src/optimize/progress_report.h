/* What a progress source tells a live tuner. */
#pragma once

#include <stdbool.h>

enum { PROGRESS_MOST_SERIES = 16 };

/* A series is one counter of one worker, such as a rank's training steps. Workers' series run at the
 * same time, and one worker's training and validation take turns. */
typedef struct {
    double at_s;     /* when the work was done, as nearly as is known */
    unsigned series; /* under PROGRESS_MOST_SERIES */
    double done;     /* units so far. It only rises, also across epochs. */
    double left;     /* units until the job's end, or unknown */
    bool has_end;    /* it counts steps towards an end, so the job is no server */
} ProgressReport;
