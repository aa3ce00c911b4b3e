#include "render/downsample.h"

#include <math.h>
#include <stdlib.h>

static const double FINEST_WIDTH = 0x1p-10;

static void absorb(Bucket *into, const Bucket *from)
{
    into->from = MIN(into->from, from->from);
    into->to = MAX(into->to, from->to);
    for (int i = 0; i < BUCKET_CHANNELS; i++) {
        BucketChannel *ours = &into->channel[i];
        const BucketChannel *theirs = &from->channel[i];
        if (ours->count == 0)
            *ours = *theirs;
        else if (theirs->count > 0)
            *ours = (BucketChannel){ours->sum + theirs->sum, MIN(ours->low, theirs->low),
                                    MAX(ours->high, theirs->high), ours->count + theirs->count};
    }
}

/* Rounding towards zero lets a large enough width hold everything. */
static bool share_a_slot(const Downsampled *series, double a, double b)
{
    return trunc(a / series->width) == trunc(b / series->width);
}

/* Returns whether `last` has taken `next` in. */
static bool join(const Downsampled *series, Bucket *last, Bucket *next)
{
    if (series->closes_gaps && fabs(next->from - last->to) < series->width)
        next->after_gap = false;
    if (next->after_gap || !share_a_slot(series, last->from, next->from))
        return false;
    absorb(last, next);
    return true;
}

static void coarsen(Downsampled *series, guint most)
{
    guint gaps = 0, kept = 1;
    for (guint i = 1; i < series->count; i++)
        gaps += series->buckets[i].after_gap;
    series->width *= 2;
    series->closes_gaps |= gaps > most / 4;
    for (guint i = 1; i < series->count; i++)
        if (!join(series, &series->buckets[kept - 1], &series->buckets[i]))
            series->buckets[kept++] = series->buckets[i];
    series->count = kept;
}

static void append(Downsampled *series, guint most, Bucket *bucket)
{
    series->width = MAX(series->width, FINEST_WIDTH);
    if (series->count > 0 && join(series, &series->buckets[series->count - 1], bucket))
        return;
    if (series->count == series->room) {
        series->room += 32;
        series->buckets = g_renew(Bucket, series->buckets, series->room);
    }
    series->buckets[series->count++] = *bucket;
    while (series->count > most)
        coarsen(series, most);
}

static void add_values(Bucket *bucket, double x, const double values[BUCKET_CHANNELS])
{
    bucket->to = MAX(bucket->to, x);
    for (int i = 0; i < BUCKET_CHANNELS; i++) {
        BucketChannel *channel = &bucket->channel[i];
        float value = (float)values[i];
        if (!isfinite(value))
            continue;
        if (channel->count++ == 0)
            channel->low = channel->high = value;
        channel->sum += values[i];
        channel->low = MIN(channel->low, value);
        channel->high = MAX(channel->high, value);
    }
}

void downsample_add(Downsampled *series, guint most, double x, const double values[BUCKET_CHANNELS],
                    bool after_gap)
{
    if (!isfinite(x))
        return;
    Bucket *last = series->count > 0 ? &series->buckets[series->count - 1] : NULL;
    after_gap = after_gap || !last || x < last->from;
    if (!after_gap && share_a_slot(series, last->from, x)) {
        add_values(last, x, values);
        return;
    }
    Bucket bucket = {.from = x, .to = x, .after_gap = after_gap};
    add_values(&bucket, x, values);
    append(series, most, &bucket);
}

typedef struct {
    const Bucket *bucket;
    double joined_to; /* where the bucket's line goes on to */
} Piece;

static int compare_pieces(const void *a, const void *b)
{
    double first = ((const Piece *)a)->bucket->from, second = ((const Piece *)b)->bucket->from;
    return (first > second) - (first < second);
}

Downsampled downsample_merge(const Downsampled *const *parts, size_t count, guint most)
{
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    Downsampled merged = {0};
    for (size_t i = 0; i < count; i++) {
        merged.width = MAX(merged.width, parts[i]->width);
        for (guint j = 0; j < parts[i]->count; j++) {
            const Bucket *bucket = &parts[i]->buckets[j];
            bool goes_on = j + 1 < parts[i]->count && !bucket[1].after_gap;
            Piece piece = {bucket, goes_on ? bucket[1].from : bucket->to};
            g_array_append_val(pieces, piece);
        }
    }
    g_array_sort(pieces, compare_pieces);
    double reach = -INFINITY;
    for (guint i = 0; i < pieces->len; i++) {
        const Piece *piece = &g_array_index(pieces, Piece, i);
        Bucket bucket = *piece->bucket;
        bucket.after_gap = bucket.from > reach;
        reach = MAX(reach, piece->joined_to);
        append(&merged, most, &bucket);
    }
    return merged;
}

void downsample_clear(Downsampled *series)
{
    g_free(series->buckets);
    *series = (Downsampled){0};
}
