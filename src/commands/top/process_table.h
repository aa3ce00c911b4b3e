/* The list of processes. */
#pragma once

#include "commands/top/controls.h"
#include "commands/top/layout.h"

/* The view's processes that pass the filter, in the order asked for, with unknown values last. On
 * a GPU's page of details, only its own. */
GPtrArray *process_table_list(const HostView *view, const Controls *controls);

void process_table_draw(Canvas *canvas, Box box, const HostView *view, const GPtrArray *listed,
                        Controls *controls);
