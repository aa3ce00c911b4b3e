/* Power over a run of any length, thinned to a fixed number of equal steps. */
#pragma once

#include "base/units.h"

enum { TRACE_STEPS = 128 };

/* Zero-initialise it. */
typedef struct {
    double step_s; /* doubles whenever the run outgrows the steps */
    unsigned length;
    float mean_w[TRACE_STEPS]; /* unknown for a step without a sample */
    unsigned samples[TRACE_STEPS];
} Trace;

void trace_add(Trace *trace, double since_start_s, double power_w);
