#include "script/printer.h"

#include "base/units.h"

#include <inttypes.h>
#include <string.h>

enum { BAR_WIDTH = 10 };
static const double REDRAW_AFTER_S = 0.1;

static void append_filled(GString *text, const char *template, const Counter *counter,
                          unsigned rank)
{
    const struct {
        const char *name;
        uint64_t value;
    } fields[] = {{"{step}", counter->done},
                  {"{total}", counter->total},
                  {"{round}", counter->round},
                  {"{rank}", rank}};
    for (const char *brace; (brace = strchr(template, '{'));) {
        g_string_append_len(text, template, brace - template);
        size_t i = 0;
        while (i < G_N_ELEMENTS(fields) && !g_str_has_prefix(brace, fields[i].name))
            i++;
        if (i < G_N_ELEMENTS(fields))
            g_string_append(text, units_label("%" PRIu64, fields[i].value).text);
        else if (g_str_has_prefix(brace, "{loss}"))
            g_string_append(text,
                            units_label("%.4f", 1 + 60 / (9 + sqrt((double)counter->done))).text);
        else if (!g_str_has_prefix(brace, "{each}")) {
            g_string_append_c(text, '{');
            template = brace + 1;
            continue;
        }
        template = strchr(brace, '}') + 1;
    }
    g_string_append(text, template);
}

static Label clock_text(double seconds)
{
    unsigned whole = (unsigned)seconds;
    if (whole >= 3600)
        return units_label("%u:%02u:%02u", whole / 3600, whole / 60 % 60, whole % 60);
    return units_label("%02u:%02u", whole / 60, whole % 60);
}

static void append_bar(GString *text, const Counter *counter, double now_s)
{
    append_filled(text, counter->bar->bar, counter, 0);
    g_string_append(text, *counter->bar->bar ? ": " : "");
    double share = fmin((double)counter->done / fmax((double)counter->total, 1), 1);
    g_string_append(text, units_label("%3.0f%%|", 100 * share).text);
    for (int i = 1; i <= BAR_WIDTH; i++)
        g_string_append(text, i <= share * BAR_WIDTH ? "█" : " ");
    double elapsed_s = now_s - counter->opened_s, rate = (double)counter->done / elapsed_s;
    g_string_append_printf(text, "| %" PRIu64 "/%" PRIu64 " [%s<", counter->done, counter->total,
                           clock_text(elapsed_s).text);
    if (counter->done == 0 || elapsed_s <= 0)
        g_string_append(text, "?, ?it/s]");
    else
        g_string_append_printf(text, "%s, %5.2f%s]", clock_text(elapsed_s / share - elapsed_s).text,
                               fmax(rate, 1 / rate), rate < 1 ? "s/it" : "it/s");
}

/* The carriage return comes first, so nothing follows the text until the next is drawn. */
static void overwrite(Printer *printer, Counter *counter, const char *text, const char *ending)
{
    long width = g_utf8_strlen(text, -1);
    bool is_nested = counter->bar->is_nested;
    fprintf(printer->err, "%s\r%s%*s%s%s", is_nested ? "\n" : "", text,
            (int)MAX(counter->width - width, 0), "", ending, is_nested ? "\033[A" : "");
    counter->width = width;
}

static void draw_bar(Printer *printer, Counter *counter, double now_s)
{
    g_autoptr(GString) text = g_string_sized_new(100);
    append_bar(text, counter, now_s);
    overwrite(printer, counter, text->str, "");
    counter->drawn_s = now_s;
}

static void close_bar(Printer *printer, Counter *counter, double now_s)
{
    if (!counter->bar)
        return;
    if (counter->bar->is_nested) {
        overwrite(printer, counter, "", "");
    } else {
        draw_bar(printer, counter, now_s);
        fputc('\n', printer->err);
    }
    counter->bar = NULL;
    counter->width = 0;
}

/* Open bars make way for it, as they do for tqdm.write. */
static void print_line(Printer *printer, const Phase *phase, double now_s)
{
    const Display *display = &phase->display;
    Counter *end = printer->counters + printer->worker->counter_count;
    for (Counter *counter = printer->counters; counter < end; counter++)
        if (counter->bar)
            overwrite(printer, counter, "", "\r");
    const Visible *gpus = &phase->plan.gpus;
    bool is_of_each = strstr(display->line, "{rank}") || strstr(display->line, "{each}");
    FILE *stream = display->to_stderr ? printer->err : printer->out;
    for (unsigned i = 0; i == 0 || (is_of_each && i < gpus->count); i++) {
        g_autoptr(GString) text = g_string_sized_new(100);
        append_filled(text, display->line, &printer->counters[display->counter],
                      gpus->count > 0 ? gpus->gpus[i]->index : 0);
        fputs(g_string_append_c(text, '\n')->str, stream);
        fflush(stream);
    }
    for (Counter *counter = printer->counters; counter < end; counter++)
        if (counter->bar)
            draw_bar(printer, counter, now_s);
}

void printer_begin_stage(Printer *printer, const Stage *stage, double now_s)
{
    const Display *display = &stage->phase->display;
    Counter *counter = &printer->counters[display->counter];
    if (!display->line && !display->bar)
        return;
    counter->round = stage->round;
    counter->total = printer->worker->counter_totals[display->counter];
    if (display->restarts) {
        close_bar(printer, counter, now_s);
        counter->done = 0;
        counter->total = stage->phase->plan.steps;
    }
    if (known(display->total))
        counter->total = (uint64_t)display->total;
    if (display->bar && !counter->bar) {
        counter->bar = display;
        counter->opened_s = now_s;
        draw_bar(printer, counter, now_s);
    }
    if (display->line && stage->phase->plan.steps == 0)
        print_line(printer, stage->phase, now_s);
}

void printer_end_step(Printer *printer, const Stage *stage, double now_s)
{
    const Display *display = &stage->phase->display;
    Counter *counter = &printer->counters[display->counter];
    if (!display->line && !display->bar)
        return;
    counter->done++;
    if (counter->bar && now_s >= counter->drawn_s + REDRAW_AFTER_S)
        draw_bar(printer, counter, now_s);
    if (display->line && counter->done % display->every == 0)
        print_line(printer, stage->phase, now_s);
}

void printer_end_stage(Printer *printer, const Stage *stage, double now_s)
{
    const Display *display = &stage->phase->display;
    if (display->restarts)
        close_bar(printer, &printer->counters[display->counter], now_s);
}

void printer_finish(Printer *printer, double now_s)
{
    for (unsigned i = MAX_COUNTERS; i-- > 0;)
        close_bar(printer, &printer->counters[i], now_s);
}
