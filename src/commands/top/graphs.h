/* Gauges and scrolling graphs. Zero is a line along the bottom; unknown is a gap. */
#pragma once

#include "commands/top/host_view.h"
#include "commands/top/layout.h"

static inline Ink graphs_ink(Graph graph)
{
    return (Ink)(INK_UTIL + graph);
}

/* `share` is from 0 to 1. */
void graphs_gauge(Canvas *canvas, int x, int y, int width, double share, Ink ink);

/* `values` come newest first, and are drawn from the right. */
void graphs_area(Canvas *canvas, Box box, const float *values, int count, double scale, Ink ink);

/* The layout's bands. `chosen` is the number of a card. */
void graphs_draw(Canvas *canvas, const Layout *layout, const HostView *view, int chosen);
