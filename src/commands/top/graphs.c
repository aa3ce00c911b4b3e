#include "commands/top/graphs.h"

#include "commands/top/words.h"

enum { EIGHTHS = 8, MARGIN = 4 };

void graphs_gauge(Canvas *canvas, int x, int y, int width, double share, Ink ink)
{
    if (!known(share))
        return;
    int halves = (int)lround(CLAMP(share, 0, 1) * 2 * width);
    for (int i = 0; i < width; i++) {
        if (halves <= 2 * i)
            canvas_put(canvas, x + i, y, canvas->ascii ? '.' : U'─', INK_FAINT);
        else if (halves == 2 * i + 1)
            canvas_put(canvas, x + i, y, canvas->ascii ? ':' : U'╸', ink);
        else
            canvas_put(canvas, x + i, y, canvas->ascii ? '|' : U'━', ink);
    }
}

void graphs_area(Canvas *canvas, Box box, const float *values, int count, double scale, Ink ink)
{
    /* The top eighth stays free, so that full graphs do not run into those above them. */
    int steps = box.height * EIGHTHS - 2;
    for (int age = 0; age < MIN(box.width, count); age++) {
        if (!known(values[age]))
            continue;
        double share = scale > 0 ? CLAMP(values[age] / scale, 0, 1) : 0;
        int level = 1 + (int)lround(share * steps);
        for (int row = box.height - 1; row >= 0 && level > 0; row--, level -= EIGHTHS) {
            int part = MIN(level, EIGHTHS) - 1;
            canvas_put(canvas, box.x + box.width - 1 - age, box.y + row,
                       canvas->ascii ? (gunichar) "_..:==##"[part] : U'▁' + part,
                       share > 0 ? ink : INK_FAINT);
        }
    }
}

/* The note is left out unless both fit. */
static void draw_caption(Canvas *canvas, Box box, const char *title, const char *note, Ink ink)
{
    int used = canvas_text(canvas, box.x, box.y, box.width, title, ink) + 1;
    int noted = canvas_measure(canvas, note) + 1;
    if (used + noted <= box.width)
        canvas_text_right(canvas, box.x, box.y, box.width, note, INK_FAINT);
    else
        noted = 0;
    canvas_fill(canvas, box.x + used, box.y, box.width - used - noted, canvas->ascii ? '-' : U'─',
                INK_FAINT);
}

static Box place_graph(Box band, Trace trace)
{
    bool stacked = band.height >= (band.width < 120 ? 8 : 14);
    int across = stacked ? 2 : TRACE_COUNT, down = TRACE_COUNT / across;
    int gap = band.width >= 100 ? 2 : 1, width = (band.width - MARGIN + gap) / across;
    int row = (int)trace / across, top = band.height * row / down;
    return (Box){MARGIN + (int)trace % across * width, band.y + top, width - gap,
                 band.height * (row + 1) / down - top};
}

static void draw_own_caption(Canvas *canvas, Box box, const Card *card, Trace trace, double step_s)
{
    Metric metric = TRACE_METRICS[trace];
    Label title =
        units_label("%s %s", METRICS[metric].title, words_metric(metric, card->value[metric]).text);
    Label span = words_span(MIN(box.width, TRACE_LENGTH) * step_s);
    Label note =
        units_label("0-%s over %s", words_metric(metric, card->scale[trace]).text, span.text);
    int room = box.width - canvas_measure(canvas, title.text) - 3;
    bool has_scale = known(card->scale[trace]) && canvas_measure(canvas, note.text) < room;
    draw_caption(canvas, box, room >= -3 ? title.text : METRICS[metric].title,
                 has_scale ? note.text : span.text, graphs_ink(trace));
}

void graphs_draw(Canvas *canvas, const Layout *layout, const Scene *scene, int chosen)
{
    Box band = layout->graphs;
    band.height = layout->band_height;
    for (Trace trace = 0; layout->shared_captions && trace < TRACE_COUNT; trace++) {
        Box box = place_graph(band, trace);
        draw_caption(canvas, box, METRICS[TRACE_METRICS[trace]].title,
                     words_span(MIN(box.width, TRACE_LENGTH) * scene->step_s).text,
                     graphs_ink(trace));
    }
    band.y += layout->shared_captions;
    for (int i = 0; i < layout->bands; i++, band.y += band.height) {
        const Card *card = scene_card(scene, layout->bands > 1 ? i : chosen);
        canvas_text_right(canvas, 0, layout->shared_captions ? band.y + band.height - 1 : band.y,
                          MARGIN - 1, words_index(card->index).text, INK_STRONG);
        for (Trace trace = 0; trace < TRACE_COUNT; trace++) {
            Box box = place_graph(band, trace);
            if (!layout->shared_captions) {
                draw_own_caption(canvas, box, card, trace, scene->step_s);
                box.y++;
                box.height--;
            }
            graphs_area(canvas, box, card->trace[trace], TRACE_LENGTH, card->scale[trace],
                        graphs_ink(trace));
        }
    }
}
