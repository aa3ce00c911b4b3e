/* The whole picture, from a view and the controls alone. */
#pragma once

#include "commands/top/canvas.h"
#include "commands/top/controls.h"

/* The metrics that a picture has room for. */
typedef struct {
    MetricSet of_all, of_chosen;
    int chosen; /* the number of a card */
} VisibleMetrics;

/* Draws on a blank canvas. Scrolls, and settles the cursor. */
VisibleMetrics screen_draw(Canvas *canvas, const HostView *view, Controls *controls);
