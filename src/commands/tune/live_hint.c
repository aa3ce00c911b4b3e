#include "commands/tune/live_hint.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/store.h"

static const double LONG_JOB_S = 120;

static const char *const NOT_LIVE[] = {"max-runs",   "min-time",    "timeout",
                                       "throughput", "show-output", NULL};

static void add_flag(GString *line, const char *name, const char *value)
{
    g_autofree char *flag = g_strconcat("--", name, NULL);
    g_autofree char *words = text_shell_words((char *[]){flag, (char *)value, NULL});
    g_string_append_printf(line, " %s", words);
}

/* Both are NAME=... */
static bool has_limit(const char *metric, char **limits)
{
    for (; limits && *limits; limits++)
        if (strncmp(*limits, metric, strcspn(metric, "=") + 1) == 0)
            return true;
    return false;
}

static void add_option(GString *line, const GOptionEntry *option, char **limits)
{
    const char *name = option->long_name;
    if (option->arg == G_OPTION_ARG_NONE && *(gboolean *)option->arg_data)
        add_flag(line, name, NULL);
    const char *value = option->arg == G_OPTION_ARG_FILENAME ? *(char **)option->arg_data : NULL;
    if (value && !(g_str_equal(name, "store") && g_str_equal(value, STORE_DEFAULT_PATH)))
        add_flag(line, name, value);
    char **values = option->arg == G_OPTION_ARG_FILENAME_ARRAY ? *(char ***)option->arg_data : NULL;
    for (; values && *values; values++)
        if (!g_str_equal(name, "metric") || has_limit(*values, limits))
            add_flag(line, name, *values);
}

char *live_hint_command(const GOptionEntry *options, char **limits, const Invocation *call)
{
    GString *line = g_string_new("gpugauge tune --live");
    if (call->gpus)
        add_flag(line, "gpus", call->gpus);
    for (; options->long_name; options++)
        if (!g_strv_contains(NOT_LIVE, options->long_name))
            add_option(line, options, limits);
    g_autofree char *command = text_shell_words(call->args);
    g_string_append_printf(line, " -- %s", command);
    return g_string_free(line, FALSE);
}

static bool give_when_due(void *data, G_GNUC_UNUSED const Accumulator *so_far)
{
    LiveHint *hint = data;
    if (clock_now_s() < hint->due_s)
        return true;
    hint->due_s = INFINITY;
    hint->notify("this is a long job, and it will be run up to %u times. To tune it in one run, "
                 "press Ctrl-C and use:",
                 hint->max_runs);
    hint->notify("  %s", hint->command);
    return true;
}

RunSpec live_hint_attach(LiveHint *hint, const RunSpec *spec)
{
    RunSpec watched = *spec;
    watched.observe = give_when_due;
    watched.data = hint;
    hint->due_s = clock_now_s() + LONG_JOB_S;
    return watched;
}
