#include "render/style.h"

#include "base/text.h"

#include <unistd.h>

bool style_enabled(FILE *out)
{
    const char *refusal = g_getenv("NO_COLOR");
    return !(refusal && *refusal) && g_strcmp0(g_getenv("TERM"), "dumb") != 0 &&
           isatty(fileno(out));
}

const char *style_sequence(Style style)
{
    static const char *const SEQUENCES[] = {
        [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m", [STYLE_GOOD] = "\033[32m",
        [STYLE_WARN] = "\033[33m", [STYLE_BAD] = "\033[31m",
    };
    return SEQUENCES[style];
}

G_GNUC_PRINTF(1, 0) static char *format_printable(const char *format, va_list args)
{
    g_autofree char *text = g_strdup_vprintf(format, args);
    return text_printable(text, NULL);
}

void style_line(FILE *out, Style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = format_printable(format, args);
    va_end(args);
    if (style != STYLE_PLAIN && style_enabled(out))
        fprintf(out, "%s%s%s\n", style_sequence(style), text, style_sequence(STYLE_PLAIN));
    else
        fprintf(out, "%s\n", text);
}

static MessageTaker taker;
static void *taker_data;

void style_divert_messages(MessageTaker take, void *data)
{
    taker = take;
    taker_data = data;
}

void style_message(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = format_printable(format, args);
    va_end(args);
    g_autofree char *line = g_strdup_printf("gpugauge: %s\n", text);
    if (!taker || !taker(line, taker_data))
        fputs(line, stderr);
}
