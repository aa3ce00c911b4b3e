/* A trace that a simulated job replays. */
#include "fuzz.h"
#include "script/trace.h"

#include <math.h>

void fuzz_one(Slice input)
{
    GError *error = NULL;
    g_autofree Trace *trace = trace_read(fuzz_file("trace.csv", input), &error);
    fuzz_outcome(trace != NULL, &error);
    if (!trace)
        return;
    g_assert_true(trace->runs > 0 && trace->slices > 0 && isfinite(trace->slice_s));
    for (unsigned i = 0; i < trace->runs * trace->slices; i++) {
        const Curve *curve = &trace->loads[i].curve;
        g_assert_cmpuint(curve->count, >=, 2);
        for (uint32_t k = 1; k < curve->count; k++)
            g_assert_true(curve->points[k].setting > curve->points[k - 1].setting &&
                          curve->points[k].time_s > 0 && curve->points[k].power_w > 0);
    }
}
