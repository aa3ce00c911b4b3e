#include "render/thin.h"

#include <math.h>
#include <stdlib.h>

static const double FINEST_WIDTH = 0x1p-10;

static void absorb(ThinBucket *into, const ThinBucket *from)
{
    into->from = MIN(into->from, from->from);
    into->to = MAX(into->to, from->to);
    for (int i = 0; i < THIN_CHANNELS; i++) {
        ThinChannel *ours = &into->channel[i];
        const ThinChannel *theirs = &from->channel[i];
        if (ours->count == 0)
            *ours = *theirs;
        else if (theirs->count > 0)
            *ours = (ThinChannel){ours->sum + theirs->sum, MIN(ours->low, theirs->low),
                                  MAX(ours->high, theirs->high), ours->count + theirs->count};
    }
}

/* Rounding towards zero lets a large enough width hold everything. */
static bool share_a_slot(const Thin *thin, const ThinBucket *a, const ThinBucket *b)
{
    return trunc(a->from / thin->width) == trunc(b->from / thin->width);
}

/* Gives whether `last` has taken `next` in. */
static bool join(const Thin *thin, ThinBucket *last, ThinBucket *next)
{
    if (thin->closes_gaps && fabs(next->from - last->to) < thin->width)
        next->after_gap = false;
    if (next->after_gap || !share_a_slot(thin, last, next))
        return false;
    absorb(last, next);
    return true;
}

static void coarsen(Thin *thin, guint most)
{
    guint gaps = 0, kept = 1;
    for (guint i = 1; i < thin->count; i++)
        gaps += thin->buckets[i].after_gap;
    thin->width *= 2;
    thin->closes_gaps |= gaps > most / 4;
    for (guint i = 1; i < thin->count; i++)
        if (!join(thin, &thin->buckets[kept - 1], &thin->buckets[i]))
            thin->buckets[kept++] = thin->buckets[i];
    thin->count = kept;
}

static void append(Thin *thin, guint most, ThinBucket *bucket)
{
    thin->width = MAX(thin->width, FINEST_WIDTH);
    if (thin->count > 0 && join(thin, &thin->buckets[thin->count - 1], bucket))
        return;
    if (thin->count == thin->room) {
        thin->room += 32;
        thin->buckets = g_renew(ThinBucket, thin->buckets, thin->room);
    }
    thin->buckets[thin->count++] = *bucket;
    while (thin->count > most)
        coarsen(thin, most);
}

void thin_add(Thin *thin, guint most, double x, const double values[THIN_CHANNELS], bool after_gap)
{
    if (!isfinite(x))
        return;
    bool goes_back = thin->count > 0 && x < thin->buckets[thin->count - 1].from;
    ThinBucket bucket = {.from = x, .to = x, .after_gap = after_gap || goes_back || !thin->count};
    for (int i = 0; i < THIN_CHANNELS; i++)
        if (isfinite((float)values[i]))
            bucket.channel[i] = (ThinChannel){values[i], (float)values[i], (float)values[i], 1};
    append(thin, most, &bucket);
}

typedef struct {
    const ThinBucket *bucket;
    double joined_to; /* where the bucket's line goes on to */
} Piece;

static int compare_pieces(const void *a, const void *b)
{
    double first = ((const Piece *)a)->bucket->from, second = ((const Piece *)b)->bucket->from;
    return (first > second) - (first < second);
}

Thin thin_merge(const Thin *const *parts, size_t count, guint most)
{
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    Thin merged = {0};
    for (size_t i = 0; i < count; i++) {
        merged.width = MAX(merged.width, parts[i]->width);
        for (guint j = 0; j < parts[i]->count; j++) {
            const ThinBucket *bucket = &parts[i]->buckets[j];
            bool goes_on = j + 1 < parts[i]->count && !bucket[1].after_gap;
            Piece piece = {bucket, goes_on ? bucket[1].from : bucket->to};
            g_array_append_val(pieces, piece);
        }
    }
    g_array_sort(pieces, compare_pieces);
    double reach = -INFINITY;
    for (guint i = 0; i < pieces->len; i++) {
        const Piece *piece = &g_array_index(pieces, Piece, i);
        ThinBucket bucket = *piece->bucket;
        bucket.after_gap = bucket.from > reach;
        reach = MAX(reach, piece->joined_to);
        append(&merged, most, &bucket);
    }
    return merged;
}

void thin_clear(Thin *thin)
{
    g_free(thin->buckets);
    *thin = (Thin){0};
}
