/* All that is known of one GPU, or the whole command line of one process. Each comes with the
 * number of rows that it can fill. */
#pragma once

#include "commands/top/canvas.h"
#include "commands/top/scene.h"

int details_card_rows(const Card *card, int width);
void details_draw_card(Canvas *canvas, Box box, const Card *card);

int details_occupant_rows(const Canvas *canvas, const Occupant *occupant);
void details_draw_occupant(Canvas *canvas, Box box, const Occupant *occupant);
