#include "commands/top/details.h"

#include "commands/top/format.h"
#include "commands/top/gpu_table.h"

enum { METRIC_WIDTH = 38, HEAD_ROWS = 2 };

/* These have a better form elsewhere on the page. */
static const MetricSet UNLISTED = METRIC_BIT(METRIC_ENERGY) | METRIC_BIT(METRIC_THROTTLE) |
                                  METRIC_BIT(METRIC_PROCESSES) | METRIC_BIT(METRIC_BUSY_PROCESSES) |
                                  METRIC_BIT(METRIC_INSTANCES);

static int list_metrics(const CardView *card, Metric *metrics)
{
    int count = 0;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (!metric_in(UNLISTED, metric) && known(card->value[metric]))
            metrics[count++] = metric;
    return count;
}

static int metric_rows(int count, int width)
{
    int across = MAX(1, width / METRIC_WIDTH);
    return (count + across - 1) / across;
}

int details_card_rows(const CardView *card, int width)
{
    Metric metrics[METRIC_COUNT];
    return HEAD_ROWS + metric_rows(list_metrics(card, metrics), width) + card->instance_count;
}

static void draw_metric(Canvas *canvas, int x, int y, const char *title, const char *value)
{
    int width = MIN(METRIC_WIDTH - 3, canvas->width - x);
    canvas_text(canvas, x, y, width - canvas_measure(canvas, value) - 1, title, INK_FAINT);
    canvas_text_right(canvas, x, y, width, value, INK_PLAIN);
}

static void draw_state(Canvas *canvas, int y, const CardView *card)
{
    double throttle = card->value[METRIC_THROTTLE];
    int x = 1, width = canvas->width;
    x += canvas_text(canvas, x, y, width, "energy since the start ", INK_FAINT);
    x += canvas_text(canvas, x, y, width, format_energy(card->energy_j, card->energy_partial).text,
                     INK_PLAIN) +
         3;
    if (card->absence) {
        x += canvas_text(canvas, x, y, width, card->absence, card->cause ? INK_BAD : INK_FAINT) + 2;
        canvas_text(canvas, x, y, width, card->cause ?: "", INK_PLAIN);
        return;
    }
    x += canvas_text(canvas, x, y, width, METRICS[METRIC_THROTTLE].title, INK_FAINT) + 1;
    Ink ink = format_throttle_ink(throttle);
    canvas_text(canvas, x, y, width, format_throttle(throttle).text,
                ink == INK_FAINT ? INK_PLAIN : ink);
}

void details_draw_card(Canvas *canvas, Box box, const CardView *card)
{
    g_autofree char *title = g_strdup_printf("GPU %s  %s %s %s", format_index(card->index).text,
                                             card->name, card->pci_address, card->id);
    canvas_fill(canvas, 0, box.y, box.width, ' ', INK_BAR);
    canvas_text(canvas, 0, box.y, box.width, title, INK_BAR);
    int top = box.y + HEAD_ROWS, end = box.y + box.height;
    if (top <= end)
        draw_state(canvas, box.y + 1, card);

    Metric metrics[METRIC_COUNT];
    int count = list_metrics(card, metrics), rows = metric_rows(count, box.width);
    for (int i = 0; i < count; i++)
        if (top + i % rows < end)
            draw_metric(canvas, 1 + i / rows * METRIC_WIDTH, top + i % rows,
                        METRICS[metrics[i]].title,
                        format_metric(metrics[i], card->value[metrics[i]]).text);
    for (int i = 0; i < card->instance_count && top + rows + i < end; i++)
        gpu_table_draw_instance(canvas, top + rows + i, &card->instances[i]);
}

void details_draw_process(Canvas *canvas, Box box, const ProcessView *process)
{
    canvas_fill(canvas, 0, box.y, box.width, ' ', INK_BAR);
    canvas_text(canvas, 1, box.y, box.width, units_label("Process %d", process->pid).text, INK_BAR);
    canvas_wrap(canvas, (Box){0, box.y + 1, box.width, box.height - 1},
                *process->command ? process->command : "-", INK_PLAIN);
}

int details_process_rows(const Canvas *canvas, const ProcessView *process)
{
    /* An escape that does not fit at the end of a row leaves that end empty. */
    const int longest_escape = 7;
    return 3 + canvas_measure(canvas, process->command) / MAX(canvas->width - longest_escape, 1);
}
