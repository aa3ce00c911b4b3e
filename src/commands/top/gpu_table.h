/* One row for each GPU, with its MIG instances under it. */
#pragma once

#include "commands/top/controls.h"
#include "commands/top/layout.h"

/* With the heading. Where a window of this height has no room for every instance, only the chosen
 * GPU's are shown. */
int gpu_table_rows(const HostView *view, int window_height);

/* The metrics that a table of this width shows, if a GPU has them. */
MetricSet gpu_table_metrics(int width);

void gpu_table_draw(Canvas *canvas, Box box, const HostView *view, Controls *controls);

void gpu_table_draw_instance(Canvas *canvas, int y, const GpuInstance *instance);
