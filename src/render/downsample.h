/* A series of any length in a bounded number of buckets. Each keeps the lowest, the highest and the
 * mean of its samples, so no peak is lost. A gap stays a gap, unless gaps are so many that they
 * would fill a quarter of the buckets: then the shortest are closed. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum { BUCKET_CHANNELS = 6 };

typedef struct {
    double sum;
    float low, high;
    guint64 count; /* 0 if no sample had this channel */
} BucketChannel;

typedef struct {
    double from, to;
    bool after_gap;
    BucketChannel channel[BUCKET_CHANNELS];
} Bucket;

/* Zero-initialise it. */
typedef struct {
    Bucket *buckets;
    guint count, room;
    double width;
    bool closes_gaps; /* those shorter than the width */
} Downsampled;

/* A value is NAN if unknown. `most` buckets, at least 8, are kept; it may fall from call to call.
 */
void downsample_add(Downsampled *series, guint most, double x, const double values[BUCKET_CHANNELS],
                    bool after_gap);

/* Several series as one, which has a gap only where all of them have. */
Downsampled downsample_merge(const Downsampled *const *parts, size_t count, guint most);

void downsample_clear(Downsampled *series);
