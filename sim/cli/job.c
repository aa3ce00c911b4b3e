/* The command `job`. */
#include "base/units.h"
#include "cli/commands.h"
#include "cli/work.h"
#include "render/json.h"
#include "script/runner.h"

static const NumberOption SEED = {"seed", "N", 0, 0, 1e15, "Seed of the job's random draws"};

typedef struct {
    char *seed, *truth, **words;
    gboolean predict, no_caps, latency;
} Options;

static void options_clear(Options *options)
{
    g_free(options->seed);
    g_free(options->truth);
    g_strfreev(options->words);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

static Script *read_script(char **args, Options *options, GError **error)
{
    const GOptionEntry entries[] = {
        {"truth", 0, 0, G_OPTION_ARG_FILENAME, &options->truth,
         "Write what the job cost to this file, as JSON", "FILE"},
        {"predict", 0, 0, G_OPTION_ARG_NONE, &options->predict,
         "Run nothing, and print its cost at each clock and cap", NULL},
        {"no-caps", 0, 0, G_OPTION_ARG_NONE, &options->no_caps, "Predict only the clocks", NULL},
        {"latency", 0, 0, G_OPTION_ARG_NONE, &options->latency,
         "End with the latency of its requests, as a load test does", NULL},
        {0},
    };
    g_set_prgname("gpugauge-sim job");
    g_autoptr(GOptionContext) context = g_option_context_new("FILE");
    g_option_context_set_summary(context, "Runs a scripted job on simulated GPUs.");
    plan_add_numbers(context, &SEED, 1, &options->seed);
    g_option_context_add_main_entries(context, entries, NULL);
    options->words = g_strdupv(args);
    double seed;
    if (!g_option_context_parse_strv(context, &options->words, error) ||
        !plan_parse_numbers(&SEED, 1, &options->seed, &seed, error))
        return NULL;
    if (g_strv_length(options->words) == 2)
        return script_read(options->words[1], (uint64_t)seed, error);
    error_set(error, ERROR_USAGE, "job takes one file; see 'job --help'");
    return NULL;
}

int script_run(char **args, FILE *out, FILE *err, const bool *is_cancelled, GError **error)
{
    g_auto(Options) options = {0};
    g_autoptr(Script) script = read_script(args, &options, error);
    if (!script)
        return ERROR_FAILED;
    if (options.predict) {
        json_print(cost_predict(script, !options.no_caps), out);
        return 0;
    }
    Cost cost = {.latencies_s = g_array_new(FALSE, FALSE, sizeof(double))};
    bool has_run = runner_run(script, out, err, is_cancelled, &cost, error);
    g_autoptr(json_t) truth = json_object();
    cost_finish(&cost, truth);
    if (has_run && options.latency && cost.requests > 0)
        fprintf(out, "latency: median %.2f ms, p99 %.2f ms\n",
                1000 * json_number_value(json_object_get(truth, "latency_median_s")),
                1000 * json_number_value(json_object_get(truth, "latency_p99_s")));
    if (has_run && options.truth && json_dump_file(truth, options.truth, 0) != 0)
        has_run = error_errno(error, "%s", options.truth);
    return has_run ? 0 : ERROR_FAILED;
}

int command_script(char **args, GError **error)
{
    return script_run(args, stdout, stderr, &(bool){false}, error);
}
