#include "job/trace.h"

static const double FIRST_STEP_S = 0.2;

static void blend(Trace *trace, unsigned step, float mean_w, unsigned samples)
{
    while (trace->length <= step) {
        trace->mean_w[trace->length] = NAN;
        trace->samples[trace->length++] = 0;
    }
    if (samples == 0)
        return;
    float so_far_w = trace->samples[step] ? trace->mean_w[step] : 0;
    trace->samples[step] += samples;
    trace->mean_w[step] =
        so_far_w + (mean_w - so_far_w) * (float)samples / (float)trace->samples[step];
}

void trace_add(Trace *trace, double since_start_s, double power_w)
{
    if (!known(power_w) || !(since_start_s >= 0))
        return;
    trace->step_s = MAX(trace->step_s, FIRST_STEP_S);
    while (since_start_s >= trace->step_s * TRACE_STEPS) {
        Trace fine = *trace;
        *trace = (Trace){.step_s = 2 * fine.step_s};
        for (unsigned i = 0; i < fine.length; i++)
            blend(trace, i / 2, fine.mean_w[i], fine.samples[i]);
    }
    blend(trace, (unsigned)(since_start_s / trace->step_s), (float)power_w, 1);
}
