/* The keys: all of them on a page, and the main ones on the last line. */
#pragma once

#include "commands/top/canvas.h"
#include "commands/top/controls.h"

void help_draw_page(Canvas *canvas, Box box, const HostView *view, Controls *controls);

/* From `x` to the right edge, as many as fit. */
void help_draw_hints(Canvas *canvas, int x, int y, const HostView *view, const Controls *controls);
