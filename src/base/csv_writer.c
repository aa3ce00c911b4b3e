#include "base/csv_writer.h"

#include <math.h>

#include <string.h>

/* Written out because printf's floating point was a sixth of the monitor's CPU time. */
void csv_append_number(GString *out, double value, int decimals)
{
    double scaled = fabs(value);
    for (int i = 0; i < decimals; i++)
        scaled *= 10;
    if (!(scaled < 1e18))
        return;
    guint64 digits = (guint64)scaled;
    digits += scaled - (double)digits >= 0.5;
    if (value < 0 && digits > 0)
        g_string_append_c(out, '-');
    char text[32], *at = text + sizeof text;
    for (int place = 0; digits > 0 || place <= decimals; place++, digits /= 10) {
        if (place == decimals && place > 0)
            *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    for (; at < text + sizeof text; at++)
        g_string_append_c(out, *at);
}

void csv_put_number(GString *out, double value, int decimals)
{
    csv_append_number(out, value, decimals);
    g_string_append_c(out, ',');
}

void csv_put_text(GString *out, const char *text)
{
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";
    g_string_append(out, quote);
    if (*text && strchr("=+-@\t\r", *text))
        g_string_append_c(out, '\'');
    for (const char *inner; (inner = strchr(text, '"')); text = inner + 1) {
        g_string_append_len(out, text, inner - text);
        g_string_append(out, "\"\"");
    }
    g_string_append(out, text);
    g_string_append(out, quote);
    g_string_append_c(out, ',');
}

void csv_end_row(GString *out)
{
    out->str[out->len - 1] = '\n';
}
