#include "cli/manual/completion.h"

#include <string.h>

static void zsh_escaped(GString *out, const char *text)
{
    for (; *text; text++)
        g_string_append_printf(out, strchr("[]:\\", *text) ? "\\%c" : "%c", *text);
}

static void zsh_word(GString *out, const char *word)
{
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append_printf(out, " \\\n    %s", quoted);
}

static void zsh_option(GString *out, const TopicOption *option, bool by_letter)
{
    g_autoptr(GString) spec = g_string_new(option->repeats ? "*" : "");
    if (by_letter)
        g_string_append_printf(spec, "-%c[", option->letter);
    else
        g_string_append_printf(spec, "--%s%s[", option->name,
                               option->value_is_optional ? "=-"
                               : option->value           ? "="
                                                         : "");
    zsh_escaped(spec, option->help);
    g_string_append_c(spec, ']');
    if (option->value) {
        g_string_append(spec, option->value_is_optional ? "::" : ":");
        zsh_escaped(spec, option->value);
        if (*option->choices)
            g_string_append_printf(spec, ":(%s)", option->choices);
        else
            g_string_append(spec, option->is_file     ? ":_files"
                                  : option->is_folder ? ":_files -/"
                                                      : ": ");
    }
    zsh_word(out, spec->str);
}

static void zsh_commands(GString *out, const Topic *topic, const char *function)
{
    g_string_append(out, " '(-): :->command' '(-)*:: :->rest'\n"
                         "  local -a names=(");
    for (guint i = 0; i < topic->children->len; i++) {
        const Topic *child = topic->children->pdata[i];
        g_autofree char *entry = g_strconcat(topic_name(child), ":", child->summary, NULL);
        zsh_word(out, entry);
    }
    g_string_append_printf(out,
                           ")\n"
                           "  case $state in\n"
                           "  command) _describe command names ;;\n"
                           "  rest) _call_function - %s_$words[1] ;;\n"
                           "  esac",
                           function);
}

static void zsh_topic(GString *out, const Topic *topic, bool is_first)
{
    g_autofree char *name = topic_joined(topic, '_');
    g_autofree char *function = g_strconcat("_", name, NULL);
    g_string_append_printf(out, "\n%s%s() {\n", function, is_first ? "_main" : "");
    if (topic->takes_command)
        g_string_append(out, "  local dashes=${words[(i)--]}\n"
                             "  if ((dashes < CURRENT)); then\n"
                             "    shift $dashes words && ((CURRENT -= dashes)) && _normal\n"
                             "    return\n"
                             "  fi\n");
    g_string_append(out, "  local context state state_descr line\n"
                         "  local -A opt_args\n"
                         "  _arguments '--help[Show the options]'");
    for (guint i = 0; i < topic->options->len; i++) {
        const TopicOption *option = topic->options->pdata[i];
        zsh_option(out, option, false);
        if (option->letter)
            zsh_option(out, option, true);
    }
    if (topic->children->len > 0)
        zsh_commands(out, topic, function);
    else if (topic->takes_files || topic->takes_command)
        zsh_word(out, "*: :_files");
    else if (*topic->choices)
        g_string_append_printf(out, " ': :(%s)'", topic->choices);
    g_string_append(out, "\n}\n");
}

GString *completion_zsh(const GPtrArray *topics)
{
    GString *out = g_string_new("#compdef gpugauge\n");
    for (guint i = 0; i < topics->len; i++)
        zsh_topic(out, topics->pdata[i], i == 0);
    return g_string_append(out, "\n_gpugauge_main \"$@\"\n");
}
