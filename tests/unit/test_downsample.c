#include "render/downsample.h"

#include <math.h>

enum { MOST = 64 };

static void add(Downsampled *series, double x, double value, bool after_gap)
{
    downsample_add(series, MOST, x, (double[BUCKET_CHANNELS]){value, NAN}, after_gap);
    g_assert_cmpuint(series->count, <=, MOST);
}

static guint stretches(const Downsampled *series)
{
    guint count = 0;
    for (guint i = 0; i < series->count; i++)
        count += series->buckets[i].after_gap;
    return count;
}

static void test_keeps_peaks_and_a_short_gap(void)
{
    Downsampled series = {0};
    for (int i = 0; i < 100000; i++)
        add(&series, i, i % 9973 == 5 ? 400 + i : 100, i == 50001);
    g_assert_cmpuint(series.count, >=, MOST / 2);
    g_assert_cmpuint(stretches(&series), ==, 2);
    guint64 samples = 0, peaks = 0;
    for (const Bucket *at = series.buckets; at < series.buckets + series.count; at++) {
        double when = at->channel[0].high - 400;
        samples += at->channel[0].count;
        peaks += when >= at->from && when <= at->to;
        g_assert_true(at->channel[0].low == 100 && at->channel[1].count == 0);
    }
    g_assert_true(samples == 100000 && peaks == 11);
    downsample_clear(&series);
}

static void test_of_many_gaps_the_longest_stays(void)
{
    Downsampled series = {0};
    for (int i = 0; i < 5000; i++)
        add(&series, i < 2500 ? i : i + 2000, 1, true);
    g_assert_cmpuint(stretches(&series), ==, 2);
    for (int i = 0; i < 5000; i++)
        add(&series, i % 2 ? -i : i, 1, false);
    downsample_clear(&series);
}

static void test_merge_has_only_common_gaps(void)
{
    Downsampled a = {0}, b = {0};
    for (int i = 0; i < 30; i++) {
        if (i < 5 || i >= 20)
            add(&a, i, 1, i == 20);
        if (i < 10 || i >= 25)
            add(&b, i + 0.5, 2, i == 25);
    }
    Downsampled both = downsample_merge((const Downsampled *[]){&a, &b}, 2, MOST);
    g_assert_cmpuint(both.count, ==, 30);
    g_assert_cmpuint(stretches(&both), ==, 2);
    g_assert_true(both.buckets[15].after_gap && both.buckets[15].from == 20);
    downsample_clear(&a);
    downsample_clear(&b);
    downsample_clear(&both);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/downsample/peaks", test_keeps_peaks_and_a_short_gap);
    g_test_add_func("/downsample/many-gaps", test_of_many_gaps_the_longest_stays);
    g_test_add_func("/downsample/merge", test_merge_has_only_common_gaps);
    return g_test_run();
}
