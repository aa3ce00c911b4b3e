#include "render/progress.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "render/style.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 20 };

static Label roughly(double seconds)
{
    if (seconds < 90)
        return units_label("%.0f s", ceil(seconds));
    return seconds < 5400 ? units_label("%.0f min", seconds / 60)
                          : units_label("%.1f h", seconds / 3600);
}

static Label time_left(const Progress *progress)
{
    double step_s =
        progress->done ? (clock_now_s() - progress->started_s) / progress->done : progress->guess_s;
    if (!known(step_s) || progress->done >= progress->total)
        return units_label("%s", "");
    return units_label(", %s left", roughly(step_s * (progress->total - progress->done)).text);
}

/* The cursor goes back to the start, so that a message in between replaces the bar. */
static void draw(const Progress *progress, const char *text)
{
    char bar[BAR_WIDTH + 1] = "";
    for (unsigned i = 0; i < BAR_WIDTH; i++)
        bar[i] = i * progress->total < progress->done * BAR_WIDTH ? '#' : '.';
    g_autofree char *shown = text_printable(text, NULL);
    g_autofree char *line = g_strdup_printf("[%s] %u/%u%s  %s", bar, progress->done,
                                            progress->total, time_left(progress).text, shown);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    g_autofree char *fitted =
        g_utf8_substring(line, 0, MIN(g_utf8_strlen(line, -1), (window.ws_col ?: 80) - 1));
    fprintf(stderr, "\r\033[K%s\r", fitted);
}

Progress progress_start(unsigned total, double step_s, bool is_alone, bool may_end_early)
{
    bool is_terminal = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    Progress progress = {0, total, clock_now_s(), step_s, is_alone && is_terminal};
    if (known(step_s) && total > 0)
        style_message("%s%u measurement%s will take about %s", may_end_early ? "up to " : "", total,
                      total > 1 ? "s" : "", roughly(step_s * total).text);
    if (progress.has_bar)
        draw(&progress, "");
    return progress;
}

void progress_step(Progress *progress, bool notable, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    progress->done++;
    /* A paused terminal must not hold the GPU at its setting. */
    if (!io_is_ready(STDERR_FILENO))
        return;
    progress_end(progress);
    if (notable || !progress->has_bar)
        style_line(stderr, notable ? STYLE_WARN : STYLE_PLAIN, "[%u/%u%s] %s", progress->done,
                   progress->total, time_left(progress).text, text);
    if (progress->has_bar)
        draw(progress, notable ? "" : text);
}

void progress_end(Progress *progress)
{
    if (progress->has_bar)
        fputs("\r\033[K", stderr);
}
