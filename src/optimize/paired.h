/* Comparing two settings within blocks, so that what a block's runs have in common cancels: the
 * hour, the room's temperature, the chip. */
#pragma once

#include "optimize/stats.h"

typedef struct {
    guint64 block;
    double value;
} BlockValue;

/* The ratio of `values` to `reference`, both in ascending order of block: the geometric mean over
 * the blocks that have both, of which there are *blocks. If there is none, it is the ratio of the
 * means, without an interval. Only positive values count, and repeats in a block are averaged. */
Estimate paired_ratio(const BlockValue *values, size_t count, const BlockValue *reference,
                      size_t reference_count, double resolution, guint *blocks);
