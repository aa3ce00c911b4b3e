/* All that is known of one GPU, or the whole command line of one process. Each comes with the
 * number of rows that it can fill. */
#pragma once

#include "commands/top/canvas.h"
#include "commands/top/host_view.h"

int details_card_rows(const CardView *card, int width);
void details_draw_card(Canvas *canvas, Box box, const CardView *card);

int details_process_rows(const Canvas *canvas, const ProcessView *process);
void details_draw_process(Canvas *canvas, Box box, const ProcessView *process);
