/* The list of processes. */
#pragma once

#include "commands/top/controls.h"
#include "commands/top/layout.h"

/* The scene's occupants that pass the filter, in the order asked for, with unknown values last. On
 * a GPU's page of details, only its own. */
GPtrArray *occupant_table_list(const Scene *scene, const Controls *controls);

void occupant_table_draw(Canvas *canvas, Box box, const Scene *scene, const GPtrArray *listed,
                         Controls *controls);
