/* How a window of any size is shared out. */
#include "commands/top/panels.h"

enum { CAPTIONED_BAND = 4, FEW_PROCESSES = 3 };

static void plan_bands(Layout *layout, int rows, int gpus)
{
    int room = rows - (rows >= 8 ? MAX(FEW_PROCESSES + 1, rows / 4) : FEW_PROCESSES);
    if (room < 2 || gpus == 0)
        return;
    layout->bands = room > gpus ? gpus : 1;
    layout->band_height = room / layout->bands;
    if (layout->band_height > CAPTIONED_BAND)
        layout->band_height = MAX(CAPTIONED_BAND, MIN(room, rows * 7 / 10) / layout->bands);
    layout->shared_captions = layout->bands > 1 && layout->band_height < CAPTIONED_BAND;
    if (layout->shared_captions)
        layout->band_height = (room - 1) / layout->bands;
}

static Box take(int *y, int width, int height)
{
    *y += height;
    return (Box){0, *y - height, width, height};
}

Layout layout_plan(int width, int height, int table_rows, int gpus)
{
    Layout layout = {0};
    int title = height >= 4, footer = height >= 6, body = height - title - footer;
    /* In a window of some size, many GPUs scroll and do not push out all the rest. */
    int table = MIN(table_rows, body >= 16 ? body - FEW_PROCESSES - 2 : body);
    plan_bands(&layout, body - table, gpus);
    int graphs = layout.bands * layout.band_height + layout.shared_captions, y = 0;
    layout.title = take(&y, width, title);
    layout.table = take(&y, width, table);
    layout.graphs = take(&y, width, graphs);
    layout.processes = take(&y, width, body - table - graphs);
    layout.footer = take(&y, width, footer);
    return layout;
}

static int choose_columns(LayoutColumn *columns, int count, int width)
{
    int spare = width + 1, last_rank = 0;
    for (int i = 0; i < count; i++) {
        columns[i].width = 0;
        last_rank = MAX(last_rank, columns[i].rank);
    }
    for (int rank = 0; rank <= last_rank; rank++)
        for (LayoutColumn *column = columns; column < columns + count; column++)
            if (column->rank == rank && column->least > 0 && column->least < spare) {
                column->width = column->least;
                spare -= column->least + 1;
            }
    return spare;
}

void layout_columns(LayoutColumn *columns, int count, int width)
{
    int spare = choose_columns(columns, count, width), kept = 0;
    for (int i = 0; i < count; i++)
        kept += columns[i].width > 0;
    int gap = spare >= 3 * kept ? 2 : 1;
    spare -= (gap - 1) * (kept - 1);
    for (bool grew = true; grew;) {
        grew = false;
        for (LayoutColumn *column = columns; column < columns + count && spare > 0; column++)
            if (column->width > 0 && column->width < column->most) {
                column->width++;
                spare--;
                grew = true;
            }
    }
    for (int i = 0, x = 0; i < count; i++) {
        columns[i].x = x;
        x += columns[i].width ? columns[i].width + gap : 0;
    }
}

int layout_scroll(int first, int cursor, int count, int room)
{
    if (cursor >= 0)
        first = MAX(MIN(first, cursor), cursor - room + 1);
    return MAX(0, MIN(first, count - room));
}
