/* The whole picture, from a scene and the controls alone. */
#pragma once

#include "commands/top/canvas.h"
#include "commands/top/controls.h"

/* The metrics that a picture has room for. */
typedef struct {
    MetricSet of_all, of_chosen;
    int chosen; /* the number of a card */
} Needs;

/* Draws on a blank canvas. Scrolls, and settles the cursor. */
Needs screen_draw(Canvas *canvas, const Scene *scene, Controls *controls);
