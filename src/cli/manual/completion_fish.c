#include "cli/manual/completion.h"

#include <string.h>

/* It is true if its arguments are the command that has been typed, with "--" last if that has. */
static const char FISH_FINDER[] = "function __gpugauge_at\n"
                                  "    set -l at gpugauge\n"
                                  "    for word in (commandline -opc)[2..-1]\n"
                                  "        if test \"$word\" = --\n"
                                  "            set at \"$at --\"\n"
                                  "            break\n"
                                  "        end\n"
                                  "        contains -- \"$at $word\" $__gpugauge_commands\n"
                                  "        and set at \"$at $word\"\n"
                                  "    end\n"
                                  "    test \"$at\" = \"$argv\"\n"
                                  "end\n\n"
                                  "function __gpugauge_job\n"
                                  "    set -l words (commandline -opc)\n"
                                  "    set -e words[1..(contains -i -- -- $words)]\n"
                                  "    set words (string escape -- $words) (commandline -ct)\n"
                                  "    complete --do-complete=\"$words\"\n"
                                  "end\n\n"
                                  "complete -c gpugauge -f\n";

static void fish_quoted(GString *out, const char *flag, const char *text)
{
    g_string_append_printf(out, "%s '", flag);
    for (; *text; text++)
        g_string_append_printf(out, strchr("'\\", *text) ? "\\%c" : "%c", *text);
    g_string_append_c(out, '\'');
}

static void fish_start_rule(GString *out, const Topic *topic, const char *dashes)
{
    g_string_append_printf(out, "\ncomplete -c gpugauge -n '__gpugauge_at %s%s'", topic->words,
                           dashes);
}

static void fish_option(GString *out, const TopicOption *option)
{
    g_string_append_printf(out, " -l %s", option->name);
    if (option->letter)
        g_string_append_printf(out, " -s %c", option->letter);
    if (option->value && !option->value_is_optional)
        g_string_append(out, option->is_file ? " -r -F" : " -x");
    if (option->is_folder || *option->choices)
        fish_quoted(out, " -a",
                    option->is_folder ? "(__fish_complete_directories)" : option->choices);
    fish_quoted(out, " -d", option->help);
}

static void fish_topic(GString *out, const Topic *topic)
{
    for (guint i = 0; i < topic->children->len; i++) {
        const Topic *child = topic->children->pdata[i];
        fish_start_rule(out, topic, "");
        fish_quoted(out, " -a", topic_name(child));
        fish_quoted(out, " -d", child->summary);
    }
    for (guint i = 0; i < topic->options->len; i++) {
        fish_start_rule(out, topic, "");
        fish_option(out, topic->options->pdata[i]);
    }
    fish_start_rule(out, topic, "");
    g_string_append(out, " -l help -d 'Show the options'");
    if (*topic->choices) {
        fish_start_rule(out, topic, "");
        fish_quoted(out, " -a", topic->choices);
    }
    if (topic->takes_files || topic->takes_command) {
        fish_start_rule(out, topic, "");
        g_string_append(out, " -F");
        fish_start_rule(out, topic, " --");
        g_string_append(out, topic->takes_command ? " -a '(__gpugauge_job)'" : " -F");
    }
}

GString *completion_fish(const GPtrArray *topics)
{
    GString *out = g_string_new("set -g __gpugauge_commands");
    for (guint i = 1; i < topics->len; i++)
        fish_quoted(out, "", ((const Topic *)topics->pdata[i])->words);
    g_string_append_printf(out, "\n\n%s", FISH_FINDER);
    for (guint i = 0; i < topics->len; i++)
        fish_topic(out, topics->pdata[i]);
    return g_string_append_c(out, '\n');
}
