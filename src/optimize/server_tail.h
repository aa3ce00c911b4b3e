/* Where the slowest requests are hardly slower than the rest, a slowdown within the limit can still
 * make many more requests slow. This finds how much the tail of a server's latency can bear. */
#pragma once

#include "optimize/server_counts.h"

enum { TAIL_VALUES = 2048 };

/* Zero-initialise it. */
typedef struct {
    double values[TAIL_VALUES]; /* logarithms of a page's mean latency, as at the baseline */
    unsigned long count;
    double high;      /* over which a value is among the slower ones */
    double steepness; /* by how much the logarithm of the share over a value falls with it */
    double lately;    /* the share of the values that were high */
    double at_s;
} ServerTail;

/* `slowdown` is the share by which the setting is thought to slow the requests. */
void server_tail_add(ServerTail *tail, const ServerCounts *counts, double slowdown);

/* The slowdown that requests may have now, under this limit. */
double server_tail_bears(const ServerTail *tail, double limit);
