#include "commands/top/canvas.h"

#include <string.h>
#include <wchar.h>

/* How one character of a text is shown. */
typedef struct {
    gunichar glyph; /* 0 if it is escaped */
    char escape[12];
    int width;
    const char *next;
} Shape;

static Shape shape_of(const Canvas *canvas, const char *at)
{
    guchar byte = (guchar)*at;
    if (byte >= ' ' && byte < 0x7f)
        return (Shape){.glyph = byte, .width = 1, .next = at + 1};
    gunichar c = g_utf8_get_char_validated(at, -1);
    bool is_byte = c < 0x80 || !g_unichar_validate(c);
    Shape shape = {.next = is_byte ? at + 1 : g_utf8_next_char(at)};
    /* Characters without width are escaped too: terminals disagree about them, and some reorder. */
    if (!is_byte && !canvas->ascii && g_unichar_isprint(c) && wcwidth((wchar_t)c) > 0) {
        shape.glyph = c;
        shape.width = wcwidth((wchar_t)c);
    } else if (is_byte) {
        shape.width = g_snprintf(shape.escape, sizeof shape.escape, "\\x%02x", byte);
    } else {
        shape.width = g_snprintf(shape.escape, sizeof shape.escape, "\\u%04x", c);
    }
    return shape;
}

void canvas_reset(Canvas *canvas, int width, int height)
{
    if (width != canvas->width || height != canvas->height)
        canvas->cells = g_renew(Cell, canvas->cells, (gsize)width * height);
    canvas->width = width;
    canvas->height = height;
    for (int i = 0; i < width * height; i++)
        canvas->cells[i] = (Cell){' ', INK_PLAIN};
}

void canvas_clear(Canvas *canvas)
{
    g_clear_pointer(&canvas->cells, g_free);
    canvas->width = canvas->height = 0;
}

static Cell *cell_at(Canvas *canvas, int x, int y)
{
    bool inside = x >= 0 && x < canvas->width && y >= 0 && y < canvas->height;
    return inside ? &canvas->cells[y * canvas->width + x] : NULL;
}

void canvas_put(Canvas *canvas, int x, int y, gunichar glyph, Ink ink)
{
    Cell *cell = cell_at(canvas, x, y);
    if (cell)
        *cell = (Cell){glyph, ink};
}

void canvas_fill(Canvas *canvas, int x, int y, int width, gunichar glyph, Ink ink)
{
    for (int i = 0; i < width; i++)
        canvas_put(canvas, x + i, y, glyph, ink);
}

void canvas_tint(Canvas *canvas, int x, int y, int width, Ink ink)
{
    for (int i = 0; i < width; i++) {
        Cell *cell = cell_at(canvas, x + i, y);
        if (cell)
            cell->ink = ink;
    }
}

/* Draws whole characters while they fit, and moves `text` past them. */
static int draw_run(Canvas *canvas, int x, int y, int width, const char **text, Ink ink)
{
    int used = 0;
    while (**text) {
        Shape shape = shape_of(canvas, *text);
        if (used + shape.width > width)
            break;
        for (int i = 0; i < shape.width; i++) {
            gunichar glyph = shape.glyph ? (i == 0 ? shape.glyph : 0) : (gunichar)shape.escape[i];
            canvas_put(canvas, x + used++, y, glyph, ink);
        }
        *text = shape.next;
    }
    return used;
}

int canvas_text(Canvas *canvas, int x, int y, int width, const char *text, Ink ink)
{
    width = MIN(width, canvas->width - x);
    if (width <= 0)
        return 0;
    int used = draw_run(canvas, x, y, width - 1, &text, ink);
    if (!*text)
        return used;
    Shape last = shape_of(canvas, text);
    if (!*last.next && used + last.width <= width)
        return used + draw_run(canvas, x + used, y, last.width, &text, ink);
    canvas_put(canvas, x + used, y, canvas->ascii ? '~' : U'…', ink);
    return used + 1;
}

void canvas_text_right(Canvas *canvas, int x, int y, int width, const char *text, Ink ink)
{
    int spare = width - canvas_measure(canvas, text);
    spare = MAX(spare, 0);
    canvas_text(canvas, x + spare, y, width - spare, text, ink);
}

int canvas_wrap(Canvas *canvas, Box box, const char *text, Ink ink)
{
    int row = 0;
    for (; *text && row < box.height - 1; row++)
        draw_run(canvas, box.x, box.y + row, box.width, &text, ink);
    if (*text && row < box.height)
        canvas_text(canvas, box.x, box.y + row++, box.width, text, ink);
    return row;
}

int canvas_measure(const Canvas *canvas, const char *text)
{
    int width = 0;
    while (*text) {
        Shape shape = shape_of(canvas, text);
        width += shape.width;
        text = shape.next;
    }
    return width;
}

const char *canvas_skip(const Canvas *canvas, const char *text, int columns)
{
    while (*text && columns > 0) {
        Shape shape = shape_of(canvas, text);
        columns -= shape.width;
        text = shape.next;
    }
    return text;
}
