/* Joins each GPU's samples into steps, and steps into recordings. A step never spans the start of a
 * recording, a gap, or a jump of the clock that cannot be corrected from the log. Classifying a
 * step needs the samples after it, so the sink gets them in order, but with a delay. */
#pragma once

#include "base/units.h"
#include "logs/log_sample.h"

typedef enum {
    METHOD_COUNTER = 1,
    METHOD_TRAPEZOID = 2,
    METHOD_INTERVAL = 4, /* power times the interval that the user gave */
} EnergyMethod;

typedef enum {
    STEP_JOINED,
    STEP_START,    /* the GPU's first sample, or its first of a new recording */
    STEP_GAP,      /* time is missing, or the clock jumped forward */
    STEP_BACKWARD, /* the clock went back */
    STEP_OVERLAP,  /* a log begins before the last one with this GPU had ended */
} StepKind;

/* A sample, and what happened since the GPU's sample before it. */
typedef struct {
    const LogGpu *gpu;
    const LogSample *sample;
    const LogSample *before; /* the sample itself if the step does not reach back */
    StepKind kind;
    bool clock_was_set;      /* within a step that is joined all the same */
    bool is_duplicate_break; /* another GPU of the host has had this break already */
    guint recording;         /* from 0; the GPUs of a host share it */
    double seconds;          /* 0 unless joined */
    double end_s;            /* on a scale that does not go back where the log's clock does */
    double energy_j;         /* NAN if unknown */
    EnergyMethod method;
} TimelineStep;

typedef struct Timeline Timeline;
typedef void StepSink(const TimelineStep *step, void *data);

/* `interval_s` is NAN, or the time that a sample stands for where the log's own times are absent,
 * coarser than that, or only one. */
Timeline *timeline_new(double interval_s, StepSink *sink, void *data);
void timeline_free(Timeline *timeline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Timeline, timeline_free)

void timeline_add(Timeline *timeline, const LogGpu *gpu, const LogSample *sample);

/* Returns the sink the samples that are still held back. */
void timeline_finish(Timeline *timeline);

/* The usual spacing of samples, from some steps in a row and the step expected, which may be NAN.
 * Sorts `steps_s`, which needs room for one more. */
double spacing_estimate(double *steps_s, size_t count, double expected_s);

/* Whether a step may be integrated over. It may span a few missed ticks or a stall, but on a wall
 * clock never a daylight-saving jump, which a long interval would otherwise hide. */
static inline bool spacing_allows(double usual_s, double step_s, bool is_unix)
{
    const double least_jump_s = 1700;
    return step_s <= 4 * usual_s + 1.5 && (is_unix || fabs(step_s - usual_s) < least_jump_s);
}
