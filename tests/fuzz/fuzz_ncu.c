/* What Nsight Compute prints. */
#include "commands/collect/profiler.h"
#include "fuzz.h"

#include <math.h>

void fuzz_one(Slice input)
{
    GError *error = NULL;
    g_autoptr(KernelTimes) times = ncu_csv_read(fuzz_file("ncu.csv", input), &error);
    if (!fuzz_outcome(times, &error))
        return;
    double launches = 0, longest_ns = INFINITY;
    for (guint i = 0; i < times->kernels->len; i++) {
        const KernelTime *kernel = times->kernels->pdata[i];
        g_assert_true(g_utf8_validate(kernel->name, -1, NULL));
        g_assert_true(kernel->nano_sec >= 0 && kernel->nano_sec <= longest_ns);
        longest_ns = kernel->nano_sec;
        launches += kernel->launches;
    }
    g_assert_true(launches >= 1 && launches == times->launches);
    g_assert_true(isfinite(times->nano_sec) && !isinf(times->cycles));
}
