/* Completion scripts. Each finds the command that has been typed so far, and offers the commands
 * under it, its options and their values. After "--" it completes the user's own command. */
#include "cli/manual/manual.h"

#include <string.h>

static const char BASH_START[] =
    "_gpugauge() {\n"
    "  local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]}\n"
    "  local at=gpugauge i options='' commands='' takes=''\n"
    "  # Readline splits --flag=value at the sign.\n"
    "  [[ $word == = ]] && word=\n"
    "  [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}\n"
    "  for ((i = 1; i < COMP_CWORD; i++)); do\n"
    "    case \"$at ${COMP_WORDS[i]}\" in\n"
    "    *' --')\n"
    "      compopt -o default\n"
    "      ((i + 1 < COMP_CWORD)) || [[ $word == */* ]] ||\n"
    "        mapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
    "      return ;;\n";

static const char BASH_END[] =
    "  esac\n"
    "  if [[ $word == -* ]]; then\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"--help$options\" -- \"$word\")\n"
    "    [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace\n"
    "  elif [[ $takes ]]; then\n"
    "    compopt -o default\n"
    "  else\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$commands\" -- \"$word\")\n"
    "  fi\n"
    "}\n"
    "complete -F _gpugauge gpugauge\n";

static void bash_value(GString *out, const TopicOption *option)
{
    g_string_append_printf(out, "    --%s", option->name);
    if (option->letter)
        g_string_append_printf(out, " | -%c", option->letter);
    if (option->is_file || option->is_folder)
        g_string_append_printf(out, ") compopt -o %s; return ;;\n",
                               option->is_file ? "default" : "dirnames");
    else if (*option->choices)
        g_string_append_printf(
            out, ") mapfile -t COMPREPLY < <(compgen -W '%s' -- \"$word\"); return ;;\n",
            option->choices);
    else
        g_string_append(out, ") return ;;\n");
}

static void bash_topic(GString *out, const Topic *topic)
{
    g_autoptr(GString) names = g_string_new("");
    g_string_append_printf(out, "  '%s')\n    case $flag in\n", topic->words);
    for (guint i = 0; i < topic->options->len; i++) {
        const TopicOption *option = topic->options->pdata[i];
        g_string_append_printf(names, " --%s%s", option->name,
                               option->value_is_optional ? "=" : "");
        if (option->value && !option->value_is_optional)
            bash_value(out, option);
    }
    g_string_append_printf(out, "    esac\n    options='%s' commands='%s", names->str,
                           topic->choices);
    for (guint i = 0; i < topic->children->len; i++)
        g_string_append_printf(out, " %s", topic_name(topic->children->pdata[i]));
    g_string_append_printf(out, "'%s ;;\n",
                           topic->takes_files || topic->takes_command ? " takes=files" : "");
}

GString *completion_bash(const GPtrArray *topics)
{
    GString *out = g_string_new(BASH_START);
    for (guint i = 1; i < topics->len; i++)
        g_string_append_printf(out, "    '%s') at+=\" ${COMP_WORDS[i]}\" ;;\n",
                               ((const Topic *)topics->pdata[i])->words);
    g_string_append(out, "    esac\n  done\n  case $at in\n");
    for (guint i = 0; i < topics->len; i++)
        bash_topic(out, topics->pdata[i]);
    return g_string_append(out, BASH_END);
}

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
