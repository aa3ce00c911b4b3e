#include "commands/top/screen.h"

#include "commands/top/details.h"
#include "commands/top/gpu_table.h"
#include "commands/top/graphs.h"
#include "commands/top/help.h"
#include "commands/top/occupant_table.h"
#include "commands/top/words.h"

#include <string.h>

/* A line that is filled from the left with the parts that fit whole. */
typedef struct {
    Canvas *canvas;
    int x, y, end;
} Line;

static void add(Line *line, const char *text, Ink ink)
{
    if (*text && line->x + canvas_measure(line->canvas, text) <= line->end)
        line->x += canvas_text(line->canvas, line->x, line->y, line->end, text, ink) + 2;
}

static Label totals_label(const Scene *scene)
{
    double watts = NAN, joules = NAN;
    bool lacks_watts = false, lacks_joules = false;
    for (guint i = 0; i < scene->cards->len; i++) {
        const Card *card = scene_card(scene, i);
        double power_w = card->value[METRIC_POWER];
        watts = known(power_w) ? fmax(watts, 0) + power_w : watts;
        joules = known(card->energy_j) ? fmax(joules, 0) + card->energy_j : joules;
        lacks_watts |= !known(power_w);
        lacks_joules |= !known(card->energy_j) || card->energy_partial;
    }
    return units_label("%s%s  %s", lacks_watts && known(watts) ? ">=" : "",
                       words_metric(METRIC_POWER, watts).text,
                       words_energy(joules, lacks_joules).text);
}

/* "8 x NAME" if they are alike, so that a narrow table can do without names. */
static Label cards_label(const Scene *scene)
{
    guint count = scene->cards->len;
    const char *name = count ? scene_card(scene, 0)->name : "";
    for (guint i = 1; i < count; i++)
        name = g_str_equal(name, scene_card(scene, i)->name) ? name : "";
    if (!*name || strlen(name) > 40)
        return units_label("%u GPU%s", count, count == 1 ? "" : "s");
    return count == 1 ? units_label("%s", name) : units_label("%u x %s", count, name);
}

static void draw_title(Canvas *canvas, int y, const Scene *scene, const Controls *controls)
{
    Line line = {canvas, 0, y, canvas->width};
    if (canvas->width >= 50) {
        canvas_text_right(canvas, 0, y, canvas->width, scene->time.text, INK_PLAIN);
        line.end -= (int)strlen(scene->time.text) + 2;
    }
    if (controls->paused && !scene->is_replay)
        add(&line, "PAUSED", INK_CURSOR);
    int host = canvas_text(canvas, line.x, y, MAX(line.end / 3, 12), scene->host, INK_STRONG);
    line.x += host ? host + 2 : 0;
    if (scene->host_count > 1)
        add(&line, units_label("host %u of %u (n)", scene->host_number + 1, scene->host_count).text,
            INK_WARN);
    add(&line, cards_label(scene).text, INK_PLAIN);
    add(&line, totals_label(scene).text, INK_STRONG);
    if (!scene->is_replay)
        add(&line, units_label("in %s", words_elapsed(scene->elapsed_s).text).text, INK_FAINT);
    add(&line, units_label("CPU %s", units_fixed(scene->cpu_pct, 0, "%").text).text, INK_PLAIN);
}

static void draw_position(Line *line, const Scene *scene, const Controls *controls)
{
    bool ended = scene->elapsed_s >= scene->length_s;
    const char *state = ended ? "END" : (controls->paused ? "PAUSED" : "PLAYING");
    add(line, units_label("%s %gx", state, controls->speed).text, INK_CURSOR);
    add(line,
        units_label("%s/%s", words_elapsed(scene->elapsed_s).text,
                    words_elapsed(scene->length_s).text)
            .text,
        INK_PLAIN);
    int width = line->end >= 100 ? line->end / 4 : line->end / 6;
    if (line->x + width <= line->end) {
        graphs_gauge(line->canvas, line->x, line->y, width,
                     ended ? 1 : scene->elapsed_s / scene->length_s, INK_STRONG);
        line->x += width + 2;
    }
}

static void draw_footer(Canvas *canvas, int y, const Scene *scene, const Controls *controls)
{
    Line line = {canvas, 0, y, canvas->width};
    if (scene->is_replay && !controls->typing)
        draw_position(&line, scene, controls);
    if (controls->typing || *controls->filter) {
        line.x += canvas_text(canvas, line.x, y, line.end, "Filter: ", INK_WARN);
        line.x += canvas_text(canvas, line.x, y, line.end, controls->filter, INK_STRONG);
        canvas_put(canvas, line.x, y, ' ', controls->typing ? INK_CURSOR : INK_PLAIN);
        line.x += 2;
    }
    if (controls->typing)
        add(&line, "Enter keeps it, Esc clears it", INK_FAINT);
    else
        help_draw_hints(canvas, line.x, y, scene, controls);
}

Needs screen_draw(Canvas *canvas, const Scene *scene, Controls *controls)
{
    g_autoptr(GPtrArray) listed = occupant_table_list(scene, controls);
    controls_settle(controls, scene, listed);
    Needs needs = {.chosen = controls->card};
    if (scene->cards->len == 0)
        return needs;
    const Card *card = scene_card(scene, controls->card);
    const Occupant *occupant = controls->occupant >= 0 ? listed->pdata[controls->occupant] : NULL;
    int width = canvas->width, height = canvas->height;
    int graphed = controls->graphs == GRAPHS_ALL && controls->page == PAGE_MAIN
                      ? (int)scene->cards->len
                      : controls->graphs != GRAPHS_NONE;

    Layout layout;
    if (controls->page == PAGE_HELP) {
        layout = layout_plan(width, height, 0, 0);
        help_draw_page(canvas, layout.occupants, scene, controls);
    } else if (controls->page == PAGE_MAIN) {
        layout = layout_plan(width, height, gpu_table_rows(scene, height), graphed);
        gpu_table_draw(canvas, layout.table, scene, controls);
        needs.of_all = gpu_table_metrics(width);
    } else if (occupant) {
        layout = layout_plan(width, height, details_occupant_rows(canvas, occupant), graphed);
        details_draw_occupant(canvas, layout.table, occupant);
    } else {
        layout = layout_plan(width, height, details_card_rows(card, width), graphed);
        details_draw_card(canvas, layout.table, card);
        needs.of_chosen = METRICS_ALL;
    }
    graphs_draw(canvas, &layout, scene, controls->card);
    if (controls->page != PAGE_HELP && layout.occupants.height > 1) {
        occupant_table_draw(canvas, layout.occupants, scene, listed, controls);
        needs.of_all |= METRIC_BIT(METRIC_BUSY_PROCESSES);
    }
    if (layout.title.height)
        draw_title(canvas, layout.title.y, scene, controls);
    if (layout.footer.height)
        draw_footer(canvas, layout.footer.y, scene, controls);
    return needs;
}
