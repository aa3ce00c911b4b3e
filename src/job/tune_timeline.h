/* What a live tune ordered and measured over the whole job, in a bounded number of points. */
#pragma once

#include "render/downsample.h"

typedef enum {
    TIMELINE_SETTING,  /* the clock or cap that was ordered; unknown at the baseline */
    TIMELINE_BASELINE, /* 1 at the baseline and 0 at a setting, so its mean is a share of time */
    TIMELINE_CLOCK,
    TIMELINE_SPEED,
    TIMELINE_POWER,
    TIMELINE_ESTIMATE,
    TIMELINE_CHANNELS,
} TimelineChannel;

/* As the store names them. */
extern const char *const TIMELINE_NAMES[TIMELINE_CHANNELS];

/* Anything but the time may be unknown. */
typedef struct {
    double at_s;      /* from the job's start; it never falls */
    double setting;   /* that was ordered; SEARCH_BASELINE or unknown for the baseline */
    double clock_mhz; /* measured */
    double speed;     /* units of work a second */
    double power_w;
    double speed_pct; /* of the baseline's, where that is estimated */
} TimelinePoint;

/* Zero-initialise it, and free it with downsample_clear. */
typedef Downsampled TuneTimeline;

/* Points should come at an even rate, since each has the same weight. */
void tune_timeline_add(TuneTimeline *timeline, TimelinePoint point);
