/* The pages of an inference server, one after another. */
#include "base/units.h"
#include "fuzz.h"
#include "job/server_page.h"

static void check_latencies(const Latencies *latencies)
{
    g_assert_true(latencies->length <= SERVER_MOST_BUCKETS);
    for (unsigned i = 1; i < latencies->length; i++)
        g_assert_true(latencies->buckets[i - 1].most_s < latencies->buckets[i].most_s);
    g_assert_true(latencies_bucket_at(latencies, 0.5).over >= 0);
    g_assert_false(latencies_quantile_s(latencies, 0.95) < 0);
}

void fuzz_one(Slice input)
{
    g_autoptr(ServerReader) reader = server_reader_new();
    Latencies sum = {0};
    while (input.length > 0) {
        GError *error = NULL;
        ServerPage page;
        if (!fuzz_outcome(server_reader_read(reader, fuzz_part(&input), &page, &error), &error))
            continue;
        for (ServerFigure figure = 0; figure < SERVER_FIGURES; figure++)
            g_assert_false(page.counts.value[figure] < 0 || isinf(page.counts.value[figure]));
        for (LatencyKind kind = 0; kind < LATENCY_KINDS; kind++) {
            latencies_add(&sum, 0.5, &page.latencies[kind]);
            check_latencies(&page.latencies[kind]);
        }
        check_latencies(&sum);
    }
}
