#include "commands/serve/text_format.h"

#include <math.h>

static void append_escaped(GString *out, const char *text)
{
    g_autofree char *mended = g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
    for (const char *at = mended ?: text; *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            g_string_append_c(out, '\\');
        g_string_append_c(out, *at == '\n' ? 'n' : *at);
    }
}

static void append_labels(GString *out, const char *const *labels)
{
    char before = '{';
    for (; labels && labels[0]; labels += 2) {
        if (!labels[1] || !*labels[1])
            continue;
        g_string_append_c(out, before);
        g_string_append(out, labels[0]);
        g_string_append(out, "=\"");
        append_escaped(out, labels[1]);
        g_string_append_c(out, '"');
        before = ',';
    }
    if (before == ',')
        g_string_append_c(out, '}');
}

void page_add(Family *family, const char *const *labels, double value)
{
    if (!isfinite(value))
        return;
    GString *out = family->out;
    if (!family->begun)
        g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help,
                               family->name, family->type == PAGE_COUNTER ? "counter" : "gauge");
    family->begun = true;
    g_string_append(out, family->name);
    append_labels(out, labels);
    /* Fifteen digits hide what a change of unit leaves: 0.07, not 0.07000000000000001. */
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_c(out, ' ');
    g_string_append(out, g_ascii_formatd(number, sizeof number, "%.15g", value));
    g_string_append_c(out, '\n');
}
