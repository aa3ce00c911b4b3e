/* A command's manual page, in roff. */
#include "cli/manual/manual.h"

#include <string.h>

/* So that what is copied from the page can be pasted into a shell. */
static void append_text(GString *out, const char *text)
{
    static const char *const ESCAPES[] = {
        ['-'] = "\\-",   ['\\'] = "\\e",  ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['^'] = "\\(ha", ['~'] = "\\(ti"};
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '.' && g_str_has_suffix(out->str, "\n"))
            g_string_append(out, "\\&");
        if (*at < G_N_ELEMENTS(ESCAPES) && ESCAPES[*at])
            g_string_append(out, ESCAPES[*at]);
        else
            g_string_append_c(out, (char)*at);
    }
}

static void append(GString *out, const char *before, const char *text, const char *after)
{
    g_string_append(out, before);
    append_text(out, text);
    g_string_append(out, after);
}

static void append_synopsis(GString *out, const Topic *topic)
{
    append(out, ".SH SYNOPSIS\n\\fB", topic->words, "\\fR");
    if (topic->children->len > 0)
        g_string_append(out, topic->options->len > 0 ? " [COMMAND]" : " COMMAND");
    append(out, " [OPTION...] ", topic->arguments ?: "", "\n");
}

static void append_commands(GString *out, const Topic *topic)
{
    for (guint i = 0; i < topic->children->len; i++) {
        const Topic *child = topic->children->pdata[i];
        g_autofree char *page = topic_joined(child, '-');
        g_string_append(out, i == 0 ? ".SH COMMANDS\n" : "");
        append(out, ".TP\n\\fB", page, "\\fR(1)\n");
        append(out, "", child->summary, "\n");
    }
}

static void append_options(GString *out, const Topic *topic)
{
    for (guint i = 0; i < topic->options->len; i++) {
        const TopicOption *option = topic->options->pdata[i];
        g_string_append(out, i == 0 ? ".SH OPTIONS\n.TP\n" : ".TP\n");
        if (option->letter)
            g_string_append_printf(out, "\\fB\\-%c\\fR, ", option->letter);
        append(out, "\\fB\\-\\-", option->name, "\\fR");
        if (option->value)
            append(out, option->value_is_optional ? "[=\\fI" : " \\fI", option->value,
                   option->value_is_optional ? "\\fR]" : "\\fR");
        g_string_append_c(out, '\n');
        append(out, "", option->help, option->repeats ? ". It may be repeated.\n" : "\n");
    }
}

static void append_examples(GString *out, const Topic *topic)
{
    g_auto(GStrv) lines = g_strsplit(topic->examples, "\n", -1);
    g_string_append(out, ".SH EXAMPLES\n.EX\n");
    for (char **line = lines; *line; line++)
        append(out, "", *line + MIN(strspn(*line, " "), 2), "\n");
    g_string_append(out, ".EE\n");
}

static void append_description(GString *out, const Topic *topic, const char *guide)
{
    append(out, ".SH DESCRIPTION\n", topic->summary,
           g_str_has_suffix(topic->summary, ".") ? "\n" : ".\n");
    append(out, "The full description is \\fI", guide, "\\fR, ");
    g_string_append(out, "under \\fIshare/doc/gpugauge\\fR.\n");
    append(out, ".PP\n",
           "Results go to stdout, and messages to stderr. An option's default is in parentheses. "
           "TIME is a length such as 90, 0.1, 500ms or 2h, and DATE a moment such as 2026-01-05 or "
           "'2026-01-05 08:30'.",
           "\n");
}

GString *man_page(const Topic *topic, const char *guide)
{
    GString *out = g_string_new("");
    g_autofree char *name = topic_joined(topic, '-'), *title = g_ascii_strup(name, -1);
    append(out, ".TH ", title, " 1 \"\" \"gpugauge " GPUGAUGE_VERSION "\" \"gpugauge manual\"\n");
    append(out, ".nh\n.ad l\n.SH NAME\n", name, " \\- ");
    append(out, "", topic->summary, "\n");
    append_synopsis(out, topic);
    append_description(out, topic, guide);
    append_commands(out, topic);
    append_options(out, topic);
    append_examples(out, topic);
    g_string_append(out, ".SH EXIT STATUS\n0 for success, 1 for a failure, 2 for bad usage.\n");
    if (topic->takes_command)
        append(out, "", "run, monitor and tune --live pass on the status of their command.", "\n");
    if (strchr(topic->words, ' '))
        g_string_append(out, ".SH SEE ALSO\n\\fBgpugauge\\fR(1)\n");
    return out;
}
