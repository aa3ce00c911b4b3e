#include "commands/analyze/coverage.h"

enum { SPANS_BETWEEN_MERGES = 16384 };

static int compare_spans(const void *left, const void *right)
{
    const Span *a = left, *b = right;
    return (a->from_s > b->from_s) - (a->from_s < b->from_s);
}

static void merge(GArray *closed)
{
    g_array_sort(closed, compare_spans);
    guint kept = 0;
    for (guint i = 0; i < closed->len; i++) {
        Span *spans = &g_array_index(closed, Span, 0);
        if (kept > 0 && spans[i].from_s <= spans[kept - 1].to_s)
            spans[kept - 1].to_s = MAX(spans[kept - 1].to_s, spans[i].to_s);
        else
            spans[kept++] = spans[i];
    }
    g_array_set_size(closed, kept);
}

void coverage_begin_span(Coverage *coverage, Span span)
{
    if (coverage->open.to_s > coverage->open.from_s) {
        coverage->closed = coverage->closed ?: g_array_new(FALSE, FALSE, sizeof(Span));
        g_array_append_val(coverage->closed, coverage->open);
        /* Hosts whose rows take turns each begin a span per row, which mostly merge away. */
        if (++coverage->begun % SPANS_BETWEEN_MERGES == 0)
            merge(coverage->closed);
    }
    coverage->open = span;
}

double coverage_seconds(Coverage *coverage)
{
    if (!coverage->closed)
        return coverage->open.to_s - coverage->open.from_s;
    coverage_begin_span(coverage, (Span){0, 0});
    merge(coverage->closed);
    double seconds = 0;
    for (guint i = 0; i < coverage->closed->len; i++) {
        const Span *span = &g_array_index(coverage->closed, Span, i);
        seconds += span->to_s - span->from_s;
    }
    return seconds;
}

void coverage_clear(Coverage *coverage)
{
    g_clear_pointer(&coverage->closed, g_array_unref);
}
