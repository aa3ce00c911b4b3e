/* The time that a set of spans covers, counting once what several of them share. */
#pragma once

#include "tabular/date_text.h"

/* Zero-initialise it. */
typedef struct {
    Span open;      /* the span that is still growing */
    GArray *closed; /* of Span; NULL while there are none */
    guint begun;
} Coverage;

void coverage_begin_span(Coverage *coverage, Span span);

static inline void coverage_add(Coverage *coverage, Span span)
{
    /* A span's start is worked out from its end, and so may miss its neighbour by a rounding. */
    const double slack_s = 1e-5;
    Span *open = &coverage->open;
    if (span.from_s > open->to_s + slack_s || span.to_s < open->from_s) {
        coverage_begin_span(coverage, span);
        return;
    }
    open->from_s = MIN(open->from_s, span.from_s);
    open->to_s = MAX(open->to_s, span.to_s);
}

double coverage_seconds(Coverage *coverage);
void coverage_clear(Coverage *coverage);
