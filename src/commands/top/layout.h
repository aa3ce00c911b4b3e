/* How a window of any size is shared out. */
#pragma once

#include "commands/top/canvas.h"

/* From top to bottom; together they fill the window. A part that has no room has no height. */
typedef struct {
    Box title, table, graphs, processes, footer;
    int bands, band_height; /* of graphs: one band for each GPU, or one for the chosen GPU */
    bool shared_captions;   /* one line of them above all bands */
} Layout;

/* `table_rows` includes any heading. */
Layout layout_plan(int width, int height, int table_rows, int gpus);

typedef struct {
    int least, most; /* widths; a column whose `least` is 0 is not wanted */
    int rank;        /* the highest is the first to be left out */
    int x, width;    /* the result; 0 wide if it is left out */
} LayoutColumn;

/* Keeps the columns that fit, with a blank between them, and shares out what is left over. */
void layout_columns(LayoutColumn *columns, int count, int width);

/* The first of `count` rows to show in `room`, moved no further than it takes to show `cursor`. */
int layout_scroll(int first, int cursor, int count, int room);
