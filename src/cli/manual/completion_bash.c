#include "cli/manual/completion.h"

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
